from axon.events import Text


async def test_watch_is_given_each_event_that_a_stream_yields(sample):
    watched = []
    yielded = [event async for event in sample.app("Hello.").stream("Greet me.", watch=watched.append)]
    assert watched == yielded
    assert "".join(event.text for event in watched if isinstance(event, Text)) == "Hello."
