"""Who calls the API, and what each role allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["run", "review", "admin"]

Permission: TypeAlias = Literal["read", "start", "cancel", "decide"]
"""`decide` covers reviews, resumes and the content that a shield holds for a reviewer."""

PERMISSIONS: Mapping[Role, tuple[Permission, ...]] = {
    "run": ("read", "start", "cancel"),
    "review": ("read", "decide"),
    "admin": ("read", "start", "cancel", "decide"),
}


@dataclass(frozen=True)
class Caller:
    """The holder of a token."""

    name: str | None
    """The token's name, which its decisions record. The service's own token has none."""
    role: Role
    tenant: str | None
    """The only tenant that the caller may learn of, or None for all."""

    def may(self, permission: Permission) -> bool:
        """Whether the caller's role has this permission."""
        return permission in PERMISSIONS[self.role]

    def sees(self, tenant: str) -> bool:
        """Whether the caller may learn of this tenant."""
        return self.tenant in (None, tenant)


OPERATOR = Caller(name=None, role="admin", tenant=None)
"""The holder of `AXON_TOKEN`, or of the token that the service made in its place."""
