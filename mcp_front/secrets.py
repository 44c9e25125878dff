"""What a model can do about a secret that is not set, since no tool sets one."""

from mcp_front.tool import ToolCall


def secret_advice(call: ToolCall) -> str:
    """The ways on: a stand-in in the document, or what to ask of the user."""
    advice = call.words.text("mcp.secret_advice")
    folder = call.settings.secrets_dir
    return f"{advice} {call.words.text('mcp.secret_folder', path=folder)}" if folder else advice
