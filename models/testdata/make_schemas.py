"""Writes what pydantic emits for some ordinary types: python make_schemas.py > schemas/pydantic.json"""

import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import uuid
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, ConfigDict, Field


class Unit(str, enum.Enum):
    CELSIUS = "celsius"
    FAHRENHEIT = "fahrenheit"


class Forecast(BaseModel):
    city: str = Field(description="A city's name", min_length=1, max_length=80)
    unit: Unit = Unit.CELSIUS
    days: int | None = Field(default=None, ge=1, le=14)


class Ferry(BaseModel):
    kind: Literal["ferry"] = "ferry"
    cars: int


class Trawler(BaseModel):
    kind: Literal["trawler"] = "trawler"
    nets: list[str]


class Harbour(BaseModel):
    boats: list[Annotated[Ferry | Trawler, Field(discriminator="kind")]]


class Contact(BaseModel):
    email: pydantic.EmailStr
    site: pydantic.HttpUrl
    secret: pydantic.SecretStr


class Files(BaseModel):
    path: pathlib.Path
    folder: pydantic.DirectoryPath
    content: bytes


class Times(BaseModel):
    start: datetime.datetime
    day: datetime.date
    hour: datetime.time
    length: datetime.timedelta


class Invoice(BaseModel):
    id: uuid.UUID
    batch: pydantic.UUID4
    total: decimal.Decimal
    price: Annotated[decimal.Decimal, Field(max_digits=6, decimal_places=2)]


class Section(BaseModel):
    title: str
    parts: list["Section"] = []


class Counts(BaseModel):
    by_unit: dict[Unit, int]
    by_year: dict[int, float]
    by_code: dict[Annotated[str, Field(pattern="^[A-Z]{2}$")], bool]
    free: dict[str, Any]


class Route(BaseModel):
    start: tuple[float, float]
    stops: tuple[str, ...]
    share: Annotated[float, Field(gt=0, lt=1)]


class Host(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"x-owner": "network"})
    address: ipaddress.IPv4Address
    other: pydantic.IPvAnyAddress
    port: pydantic.PositiveInt


class Setting(BaseModel):
    model_config = ConfigDict(extra="allow")
    value: int | str | bool | None
    level: Literal[1, 2, 3]
    extra: pydantic.JsonValue


class Tags(BaseModel):
    tags: set[str]


class Order(BaseModel):
    eggs: Annotated[int, Field(multiple_of=6)]


MODELS: list[type[BaseModel]] = [
    Forecast, Harbour, Contact, Files, Times, Invoice, Section, Counts, Route, Host, Setting, Tags, Order,
]  # fmt: skip
print(json.dumps({model.__name__: model.model_json_schema() for model in MODELS}, indent=1))
