from support.secret_service import app, login  # noqa: F401
