"""OpenAI's SDK alone: the floor for a library that is built on it. It has no loop, so it has no tools or budget."""

from openai import OpenAI

from benchmarks.peers.jobs import MODEL


def prepare(job, limit):
    client = OpenAI()
    # `parse` would build the schema anew for each call.
    form = {"type": "json_schema", "json_schema": {"name": "Output", "schema": job.output.model_json_schema()}}

    def ask(prompt):
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(model=MODEL, messages=messages, response_format=form)
        return job.output.model_validate_json(reply.choices[0].message.content)

    return ask
