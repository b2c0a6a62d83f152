"""LangGraph, through LangChain's `create_agent`. It has no limit on tokens, so middleware stops it before a call."""

import sqlite3
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain.agents.structured_output import ProviderStrategy
from langchain_openai import ChatOpenAI

from benchmarks.peers.jobs import MODEL


def _agent(job, **options):
    return create_agent(ChatOpenAI(model=MODEL), job.tools, response_format=ProviderStrategy(job.output), **options)


def _opening(prompt):
    return {"messages": [{"role": "user", "content": prompt}]}


def prepare(job, limit):
    @before_model
    def budget(state, runtime):
        if (
            sum(message.usage_metadata["total_tokens"] for message in state["messages"] if message.type == "ai")
            >= limit
        ):
            raise RuntimeError("The budget is spent.")

    agent = _agent(job, middleware=[budget] if limit else [])
    return lambda prompt: agent.invoke(_opening(prompt))["structured_response"]


def prepare_durable(job):
    from langgraph.checkpoint.sqlite import SqliteSaver

    agent = _agent(job, checkpointer=SqliteSaver(sqlite3.connect("checkpoints.sqlite", check_same_thread=False)))

    def ask(prompt):
        return agent.invoke(_opening(prompt), {"configurable": {"thread_id": uuid4().hex}})["structured_response"]

    return ask


def durably(job, resuming):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("checkpoints.sqlite") as saver:
        state = _agent(job, checkpointer=saver).invoke(
            None if resuming else _opening(job.prompt), {"configurable": {"thread_id": "job"}}, durability="sync"
        )
    return state["structured_response"]
