"""Messages for the run's log."""


def log(*message: object, **details: object) -> None:
    print(*message, *(f"{name}={value}" for name, value in details.items()))
