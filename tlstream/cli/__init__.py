"""The tlstream command."""
