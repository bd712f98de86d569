"""Reads chat messages and replies in the forms that OpenAI's files and ShareGPT have them."""

from typing import Any

from maskfront.errors import UserError

KNOWN_ROLES = ("system", "user", "assistant", "tool")
_ROLES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "bot", "model", "ai"), "assistant"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


def is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def role_of(message: Any) -> str | None:
    role = message.get("role") or message.get("from") if is_message(message) else None
    return _ROLES.get(role.strip().lower(), role.strip().lower()) if isinstance(role, str) else None


def plain_message(message: Any, where: str) -> dict[str, str]:
    """A message as just `role` and `content`. `where` starts an error."""
    role = role_of(message)
    if role is None:
        raise UserError(f"{where} holds {message!r:.60}, which is no message with `role` and `content`.")
    if message.get("tool_calls") or message.get("function_call"):
        raise UserError(f"{where} holds a tool call, and only text can be read. Remove the row.")
    content = message.get("content")
    return {
        "role": role,
        "content": content_text(message.get("value") if content is None else content, where),
    }


def content_text(content: Any, where: str) -> str:
    """A text, or a list of text parts. These are joined by line breaks, as the server joins them."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise UserError(f"{where} has a message whose content is {content!r:.60}. Make it text.")
    for part in content:
        is_typed = isinstance(part, dict) and part.get("type", "text") in _TEXT_PARTS
        if is_typed and not isinstance(part.get("text"), str):
            raise UserError(f"{where} has a part without its `text`. Fill it in, or remove the row.")
        if not is_typed:
            kind = part.get("type", part) if isinstance(part, dict) else part
            raise UserError(f"{where} has the part {kind!r:.60}, and only text can be read. Remove the row.")
    return "\n".join(part["text"] for part in content)


def reply_text(value: Any, where: str) -> str | None:
    """The text of a reply that is a message, the last of several, or an API's whole response. Else None."""
    match value:
        case {"choices": [{"message": dict(inner)}, *_]} | {"body": dict(inner)}:
            return reply_text(inner, where)
        case {"choices": [{"text": str(text)}, *_]}:
            return text
        case {"output": [*_, last]} | [*_, last] if is_message(last):
            return reply_text(last, where)
    if not is_message(value):
        return None
    is_empty = value.get("content") is None and value.get("value") is None
    return plain_message({**value, "content": ""} if is_empty else value, where)["content"]
