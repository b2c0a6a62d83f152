"""The effects that the error of a blocked run lists."""

from axon.testing import look

CARD = "4111 1111 1111 1111"
HEADING = "Before it was blocked, the run made these effects:"


def declare(sample, body=""):
    sample.pages["card"] = f"Pay with {CARD}."
    sample.declare(f"""
        shield S {{ scan: [pii_leak] }}
        agent Child {{ tools: [send] }}
        agent A {{ tools: [charge, send, refuse, read, Child] shield: S }}
        flow F() {{ step Get {{ read("card") }} {body} step Use {{ A(Get.output) }} }}""")


async def test_the_effects_of_an_agent_and_its_child_are_listed_with_doubts_first(sample):
    declare(sample)
    script = "await charge(5)\nawait Child('go')\ntry { await refuse() } catch {}\nawait refuse('card')"
    run = await sample.app(look(script), look("await send('x'.repeat(99))"), "Sent.").run("A", "go")
    assert run.error.splitlines()[1:] == [
        HEADING,
        "- refuse() (in doubt: it failed, perhaps after some of its work)",
        '- refuse("card") (in doubt: it ran, and a shield stopped what it gave)',
        "- charge(5)",
        f'- send("{"x" * 59}…)',
    ]


async def test_a_run_that_only_read_lists_nothing(sample):
    declare(sample)
    run = await sample.app(look("await read('card')")).run("A", "go")
    assert (run.status, len(run.error.splitlines())) == ("blocked", 1)


async def test_arguments_that_hold_what_was_stopped_are_left_out(sample):
    declare(sample, "step Log { send(Get.output) } step Bill { charge(5) }")
    run = await sample.app().run("F")
    assert run.error.splitlines()[1:] == [HEADING, "- send(…)", "- charge(5)"]


async def test_a_long_list_ends_in_a_count(sample):
    declare(sample, f"for amount in {list(range(23))} {{ step Bill {{ charge(amount) }} }}")
    run = await sample.app().run("F")
    assert run.error.splitlines()[-2:] == ["- charge(19)", "- and 3 more, which the audit chain lists"]
