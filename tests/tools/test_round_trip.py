"""What one Python tool returns goes into the next as the same value, or is refused."""

import dataclasses
import itertools
import json
import random
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

import pydantic
import pytest
from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    computed_field,
    create_model,
    field_serializer,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

from axon.errors import OutputError, ProjectError
from axon.project.outputs import CallerType
from axon.testing import answer
from axon.tools.python import from_function
from axon.tools.python.types import to_json
from axon.tools.tool import ToolRaised

T = TypeVar("T")


class Store:
    """Two tools for one type: `load` returns a value, and `save` keeps what it is given."""

    def __init__(self, annotation, value):
        self.saved = []

        def load():
            return value

        def save(item):
            self.saved.append(item)

        load.__annotations__["return"] = save.__annotations__["item"] = annotation
        self.functions = [load, save]
        self.loader, self.saver = (from_function(function).tools[0] for function in self.functions)

    async def load(self):
        return await self.loader.call([])

    async def save(self, item):
        await self.saver.call([item])
        return self.saved[-1]


class Account(BaseModel):
    id: int
    credit_limit: int = Field(default=0, serialization_alias="creditLimit")
    note: str = ""


class Required(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    opened_on: date = Field(serialization_alias="openedOn")
    limit: int = Field(validation_alias="max")


class Paths(BaseModel):
    address: dict[str, str] = {}
    city: str = Field("", validation_alias=AliasPath("address", "city"))
    phone: str = Field("", validation_alias=AliasChoices("tel", AliasPath("phones", 0)))


class Generated(BaseModel):
    model_config = ConfigDict(alias_generator=AliasGenerator(validation_alias=str.upper, serialization_alias=to_camel))
    credit_limit: int = 0


class ByName(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    credit_limit: int = Field(0, alias="creditLimit")


class Tree(BaseModel):
    own_accounts: dict[str, list[Account]] = Field({}, serialization_alias="accounts")
    children: list["Tree"] = []


@pydantic.dataclasses.dataclass
class Checked:
    credit_limit: int = Field(0, serialization_alias="creditLimit")


@dataclasses.dataclass
class Ticket:
    title: str
    state: str = dataclasses.field(default="new", init=False)


def closed_ticket():
    ticket = Ticket("a")
    ticket.state = "closed"
    return ticket


class Row(TypedDict, total=False):
    credit_limit: Annotated[int, Field(serialization_alias="creditLimit")]


class Pair(NamedTuple):
    account: Account
    count: int


class Square(BaseModel):
    model_config = ConfigDict(extra="forbid")
    side: int

    @computed_field(alias="Area")
    def area(self) -> int:
        return self.side**2


class OpenSquare(Square):
    model_config = ConfigDict(extra="allow")


@pydantic.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Cube:
    side: int

    @computed_field
    def volume(self) -> int:
        return self.side**3


class Settings(BaseModel):
    numbers: Json[list[int]]
    anything: Json = None


class Card(BaseModel):
    kind: Literal["card"] = Field("card", serialization_alias="Kind")


class Cash(BaseModel):
    kind: Literal["cash"] = Field("cash", serialization_alias="Kind")


class Sparse(BaseModel):
    note: str | None = Field(None, exclude_if=lambda note: note is None)
    cache: int = Field(0, exclude=True)


class Page(BaseModel, Generic[T]):
    items: list[T]


class Revealed(BaseModel):
    token: Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value, return_type=str)]


Hex = Annotated[int, PlainSerializer(hex, return_type=str), BeforeValidator(lambda text: int(text, 16), str)]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Account, Account(id=1, credit_limit=500)),
        (Required, Required(opened_on=date(2030, 1, 2), max=5)),
        (Paths, Paths.model_construct(address={"city": "Old"}, city="New", phone="1")),
        (Generated, Generated(CREDIT_LIMIT=500)),
        (ByName, ByName(credit_limit=500)),
        (Tree, Tree(children=[Tree(own_accounts={"a": [Account(id=1, credit_limit=500)]})])),
        (RootModel[list[Account]], RootModel[list[Account]]([Account(id=1, credit_limit=500)])),
        (Checked, Checked(500)),
        (Ticket, closed_ticket()),
        (Row, {"credit_limit": 500}),
        (Pair, Pair(Account(id=1, credit_limit=500), 2)),
        (Square, Square(side=3)),
        (OpenSquare, OpenSquare(side=3, colour="red")),
        (Cube, Cube(2)),
        (Settings, Settings(numbers="[1, 2]", anything='{"a": null}')),
        (Annotated[Card | Cash, Field(discriminator="kind")], Cash()),
        (Card | Cash, Cash()),
        (Sparse, Sparse()),
        (Page[int], Page(items=[1])),
        (Revealed, Revealed(token="hunter2")),
        (list[Hex], [255]),
        (SecretStr, SecretStr("")),
    ],
)
async def test_a_result_goes_back_in_unchanged(annotation, value):
    store = Store(annotation, value)
    saved = await store.save(await store.load())
    assert saved == value
    assert isinstance(saved, type(value))


class User(BaseModel):
    name: str
    password_hash: str = Field("", exclude=True)


class Quota(BaseModel):
    limit: int = Field(10, exclude_if=lambda limit: limit == 0)


class Login(BaseModel):
    token: SecretStr


class Payment(BaseModel):
    card: str

    @field_serializer("card")
    def _last_digits(self, card) -> str:
        return f"****{card[-4:]}"


class Summary(BaseModel):
    name: str
    body: str = ""

    @model_serializer
    def _without_body(self):
        return {"name": self.name}


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Animal(BaseModel):
    name: str
    note: str = ""


class Bird(Animal):
    wingspan: int


class OwnInit(BaseModel):
    credit_limit: int = Field(0, serialization_alias="creditLimit")

    def __init__(self, **data):
        super().__init__(**data)


class FillsIn(BaseModel):
    credit_limit: int = Field(serialization_alias="creditLimit")

    @model_validator(mode="before")
    @classmethod
    def _default(cls, data):
        return {"credit_limit": 0} | data


_serials = itertools.count()


@dataclasses.dataclass
class Numbered:
    serial: int = dataclasses.field(default=0, init=False)

    def __post_init__(self):
        self.serial = next(_serials)


@dataclasses.dataclass
class Stored:
    name: str
    id: int = dataclasses.field(init=False)


def stored():
    row = Stored("a")
    row.id = 7
    return row


Cents = Annotated[int, PlainSerializer(lambda cents: cents // 100, return_type=int)]


@pytest.mark.parametrize(
    ("annotation", "value", "says"),
    [
        (list[User], [User(name="a", password_hash="hunter2")], r"item\[0\].password_hash is hidden"),
        (Page[User], Page(items=[User(name="a", password_hash="hunter2")]), "password_hash is hidden"),
        (Page[Cents], Page(items=[4321]), "serializer"),
        (Quota, Quota(limit=0), "item.limit is hidden"),
        (Login, Login(token="hunter2"), "item.token is the mask"),
        (set[SecretStr], {SecretStr("hunter2")}, "is the mask"),
        (Secret[str], Secret[str]("hunter2"), "item is the mask"),
        (SecretBytes, SecretBytes(b"hunter2"), "base64"),
        (Payment, Payment(card="4111111111111111"), "item.card .* serializer"),
        (dict[str, Cents], {"a": 1250}, "item.a .* serializer"),
        (set[Cents], {1250}, "serializer"),
        (Summary, Summary(name="a", body="hunter2"), "item.body is hidden"),
        (Cat | Dog, Dog(name="Rex"), "could be Cat or Dog"),
        (str | Decimal, Decimal("1.5"), "members of its union"),
        (list[int] | tuple[int, ...], (1, 2), "members of its union"),
        (Animal, Bird(name="Tweety", wingspan=3), "only in part"),
        (Json[Any], "12", "JSON.stringify"),
        (OwnInit, OwnInit(credit_limit=500), "item.creditLimit .* does not read this key"),
        (FillsIn, FillsIn(credit_limit=500), "item.creditLimit .* does not read this key"),
        (Numbered, Numbered(), "item.serial .* overwrites it"),
        (Stored, stored(), "only in part"),
    ],
)
async def test_a_result_that_would_come_back_changed_can_be_read_but_not_saved(annotation, value, says):
    store = Store(annotation, value)
    result = await store.load()
    with pytest.raises(ToolRaised, match=says) as refusal:
        await store.save(result)
    assert store.saved == []
    assert "hunter2" not in f"{result} {refusal.value}"


async def test_a_subclass_is_known_after_a_change_and_an_unrelated_object_is_taken():
    store = Store(Animal, Bird(name="Polly", wingspan=3))
    with pytest.raises(ToolRaised, match="only in part"):
        await store.save(await store.load() | {"note": "seen"})
    assert await store.save({"name": "Rex", "note": ""}) == Animal(name="Rex")


async def test_a_script_may_state_what_it_was_not_given():
    users, payments = Store(User, User(name="a", password_hash="old")), Store(Payment, Payment(card="11112222"))
    assert (await users.save(await users.load() | {"password_hash": "new"})).password_hash == "new"
    assert (await payments.save(await payments.load() | {"card": "33334444"})).card == "33334444"


async def test_a_field_that_post_init_derives_follows_the_other_fields():
    @dataclasses.dataclass
    class Line:
        count: int
        total: int = dataclasses.field(default=0, init=False)

        def __post_init__(self):
            self.total = self.count * 10

    store = Store(Line, Line(1))
    assert (await store.save(await store.load() | {"count": 5})).total == 50


async def test_a_plain_alias_is_the_only_declared_key():
    class Plain(BaseModel):
        credit_limit: int = Field(alias="creditLimit")

    store = Store(Plain, Plain(creditLimit=500))
    assert store.loader.types == store.saver.types == {"Plain": "type Plain = { creditLimit: number };"}


async def test_the_key_that_a_class_reads_still_works_and_wins():
    store = Store(Account, Account(id=1, credit_limit=500))
    assert (await store.save({"id": 1, "credit_limit": 7})).credit_limit == 7
    assert (await store.save(await store.load() | {"credit_limit": 700})).credit_limit == 700


async def test_json_text_is_still_taken():
    assert (await Store(Settings, None).save({"numbers": "[3]"})).numbers == [3]


def test_a_key_of_two_fields_is_an_error_with_file_and_line():
    class Swapped(BaseModel):
        a: int = Field(0, serialization_alias="b")
        b: int = Field(0, serialization_alias="a")

    with pytest.raises(ProjectError, match=r"test_round_trip.py:\d+: .*`a` is written as `b`"):
        Store(Swapped, Swapped())


@pytest.mark.parametrize(
    "value", [Account(id=1, credit_limit=500), Required(opened_on=date(2030, 1, 2), max=5), Square(side=3)]
)
async def test_a_script_passes_a_result_to_a_tool_and_to_the_caller(sample, value):
    store = Store(type(value), value)
    app = sample.app(answer("const result = await load(); await save({ ...result })"), tools=store.functions)
    assert await app.request("Copy it.", output=type(value), retries=0) == value
    assert store.saved == [value]


async def test_a_required_field_is_still_required_by_the_compiler(sample):
    store = Store(Required, None)
    app = sample.app(answer('await save({ opened_on: "2030-01-02" }); const result = 1'), tools=store.functions)
    with pytest.raises(OutputError, match="not assignable"):
        await app.request("Save it.", output=int, retries=0)


async def test_the_caller_never_gets_a_mask_for_a_secret(sample):
    app = sample.app(answer("const result = await load()"), tools=Store(Login, Login(token="hunter2")).functions)
    with pytest.raises(OutputError, match=r"result\.token is the mask"):
        await app.request("Get it.", output=Login, retries=0)


@pytest.mark.parametrize("value", [Account(id=1, credit_limit=500), Checked(500)])
async def test_an_input_has_the_keys_that_its_type_declares(value):
    declared = CallerType.of_input(type(value)).text
    assert "creditLimit?: number" in declared
    assert "credit_limit" not in declared
    assert to_json(value)["creditLimit"] == 500
    assert CallerType.of_output(type(value)).build(to_json(value)) == value


def random_model(rng, depth):
    """A random model, and an instance of it in which no field has its default."""
    fields, values = {}, {}
    for name in rng.sample(["first_part", "second_part", "third_part"], rng.randint(1, 3)):
        annotation, values[name] = int, rng.randint(1, 999)
        if depth and rng.random() < 0.5:
            annotation, values[name] = random_model(rng, depth - 1)
        if rng.random() < 0.3:
            annotation, values[name] = list[annotation], [values[name]]
        reads = [f"in_{name}", AliasPath("deep", name), AliasChoices(AliasPath("deep", name), f"or_{name}")]
        options = {"alias": name.upper(), "serialization_alias": f"out_{name}", "validation_alias": rng.choice(reads)}
        chosen = dict(rng.sample([*options.items(), ("default", None)], rng.randint(0, 4)))
        fields[name] = (annotation, Field(**chosen))
    config = ConfigDict(
        extra=rng.choice(["ignore", "forbid", "allow"]),
        strict=rng.random() < 0.5,
        alias_generator=rng.choice([None, to_camel, AliasGenerator(serialization_alias=to_camel)]),
        **rng.choice([{}, {"populate_by_name": True}, {"validate_by_name": True, "validate_by_alias": False}]),
    )
    model = create_model(f"Model{rng.getrandbits(32)}", __config__=config, **fields)
    return model, model.model_validate(values, by_alias=False, by_name=True)


@pytest.mark.parametrize("seed", range(5))
async def test_any_mix_of_aliases_and_settings_goes_back_in_unchanged(seed):
    rng = random.Random(seed)
    for _ in range(30):
        model, value = random_model(rng, depth=2)
        store = Store(model, value)
        assert await store.save(await store.load()) == value
        assert CallerType.of_output(model).build(to_json(value)) == value


async def test_a_saved_script_reads_its_input_under_the_keys_of_a_result(sample):
    app = sample.app(answer("const result = input.creditLimit ?? 0"))
    script = await app.compile("Give the limit.", input=Account, output=int)
    assert await script(Account(id=1, credit_limit=500)) == 500


def test_a_hidden_field_is_not_lost_by_a_process_that_resumes_the_run(sample):
    sample.write(
        "src/tools/crm.py",
        """
import pathlib
from pydantic import BaseModel, Field

class Customer(BaseModel):
    name: str
    rating: int = Field(default=0, exclude=True)

def load() -> Customer:
    return Customer(name="Ann", rating=5)

def confirm() -> None: ...

def save(customer: Customer) -> None:
    pathlib.Path("saved").write_text(str(customer.rating))
""",
    )
    sample.declare('tool Confirm { source: "crm.confirm" risk: destructive }\nagent A { tools: [crm] return: String }')
    save = "const result = await crm.save(customer).then(() => 'saved', (error) => `${error}`)"
    sample.serve(answer(f"const customer = await crm.load()\nawait crm.confirm()\n{save}"))
    id = json.loads(sample.command("run", "A", "go", "--json", status=3).stdout)["id"]
    assert "customer.rating is hidden from scripts" in sample.command("review", id, "--approve").stdout
    assert not (sample.root / "saved").exists()
