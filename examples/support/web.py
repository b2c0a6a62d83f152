"""The shop's site, where a customer signs in and chats with the support agent. Each message is one run."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from starlette.middleware.sessions import SessionMiddleware

import axon
from axon.events import Ended, Event, Text, Withdrawn
from shop import is_password_of, last_run_of, sql
from support import Customer, agent, app

site = FastAPI()
site.add_middleware(SessionMiddleware, secret_key=os.environ["SESSION_SECRET"], same_site="strict")


@site.post("/session", status_code=204)
def sign_in(request: Request, name: Annotated[str, Body()], password: Annotated[str, Body()]) -> None:
    if not is_password_of(name, password):
        raise HTTPException(401, "The name or the password is wrong.")
    request.session["customer"] = name


@site.delete("/session", status_code=204)
def sign_out(request: Request) -> None:
    request.session.clear()


def signed_in(request: Request) -> Customer:
    """The customer whom the signed cookie names. Nothing else in a request says who is asking."""
    if "customer" not in request.session:
        raise HTTPException(401, "Please sign in.")
    return Customer(request.session["customer"])


SignedIn = Annotated[Customer, Depends(signed_in)]


async def start_reply(customer: SignedIn, text: Annotated[str, Body(embed=True, max_length=2000)]) -> axon.RunStream:
    """Starts a run that continues the customer's conversation, also if its last run waits for an approval."""
    last_run = last_run_of(customer.name)
    # As a tenant, each customer has refund keys of their own, and can continue only their own runs.
    stream = app.stream(text, agent=agent, context=customer, tenant=customer.name, after=last_run)
    try:
        run = await stream.start()
    except axon.InvalidInput:
        raise HTTPException(409, "Please wait for the reply to your last message.") from None
    sql("INSERT INTO messages (customer, text, run) VALUES (?, ?, ?)", customer.name, text, run.id)
    return stream


def own_run(customer: SignedIn, run: str) -> str:
    if not sql("SELECT 1 FROM messages WHERE customer = ? AND run = ?", customer.name, run):
        raise HTTPException(404, "There is no such message.")
    return run


async def for_customer(events: AsyncIterator[Event]) -> AsyncIterator[dict]:
    """What a customer may see of a run: its answer and its status, and no script, tool call or error."""
    async for event in events:
        match event:
            case Text():
                yield {"text": event.text}
            case Withdrawn():
                yield {"withdrawn": True}
            case Ended():
                yield {"status": event.status}


@site.post("/messages")
async def send_message(stream: Annotated[axon.RunStream, Depends(start_reply)]) -> AsyncIterator[dict]:
    """Streams the reply as JSON lines. If the customer leaves, the run goes on."""
    yield {"run": stream.run.id}
    async for update in for_customer(stream):
        yield update


@site.get("/messages/{run}")
async def follow_reply(run: Annotated[str, Depends(own_run)]) -> AsyncIterator[dict]:
    """Streams a reply again, whichever process works on it. A run that a restart cut off goes on here."""
    async for update in for_customer(app.follow(run, take_over=True)):
        yield update


@site.get("/messages")
async def list_messages(customer: SignedIn) -> list[dict]:
    messages = []
    for text, id in sql("SELECT text, run FROM messages WHERE customer = ? ORDER BY id", customer.name):
        run = await app.get_run(id)
        messages.append({"text": text, "run": id, "status": run.status, "reply": run.output})
    return messages


site.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
