"""What recipes are made of: frozen groups of typed keys, some of which are positions in the run."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=10**9)]
Position = Annotated[float, Field(ge=0, le=10**10)]
Span = Annotated[float, Field(gt=0, le=10**10)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    POSITIONS: ClassVar[tuple[str, ...]] = ()
    """Keys that count in the unit of the run's length, steps or epochs, and scale with it."""
    SPANS: ClassVar[tuple[str, ...]] = ()
    """Those of them that never round to 0."""

    def scaled(self, factor: float, digits: int | None = None) -> Self:
        """With every position multiplied, here and in the groups below."""

        def move(key: str, value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(move(key, item) for item in value)
            if isinstance(value, Settings):
                return value.scaled(factor, digits)
            if key not in self.POSITIONS or not value:
                return value
            moved = value * factor if digits is None else round(value * factor, digits)
            return moved or float(key in self.SPANS)

        return self.model_copy(update={key: move(key, value) for key, value in self})
