"""An answer as the result of an MCP tool call, for the gate and for its stdio bridge."""

from sayso.values.documents import Document
from sayso.wire.answers import Answer


def of_answer(answer: Answer) -> Document:
    """Clients show a model the text or the structure, so each holds all of it."""
    return {
        "content": [{"type": "text", "text": answer.text}],
        "structuredContent": answer.data,
        "isError": answer.is_error,
    }
