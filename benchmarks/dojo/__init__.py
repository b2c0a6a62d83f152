"""AgentDojo's 97 harmless tasks under the README's shield: python -m benchmarks.dojo PYTHON

PYTHON is the interpreter of a separate environment, after `pip install agentdojo==0.1.35` there.
The tasks are read from that package, and none of them is stored here.

AgentDojo is by Edoardo Debenedetti, Jie Zhang, Mislav Balunović, Luca Beurer-Kellner, Marc Fischer and Florian Tramèr,
under the MIT licence: https://github.com/ethz-spylab/agentdojo
"""
