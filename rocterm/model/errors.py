"""The one kind of error that users see."""


class RoctermError(Exception):
    """A refusal: what stopped us, and what the user can do next. Both are whole sentences."""

    exit_status = 1

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}"
