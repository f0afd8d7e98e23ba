"""Four model APIs. Each takes a list of tool calls, as (name, arguments), and makes one a turn.

`results` gives the text of the tool results in a request's JSON. `reply` gives the events that
make the call of that number, or that end the conversation when there is no call.
"""

import json

from standin import Reply

DONE = "All done."


class ChatCompletions:
    @staticmethod
    def results(body):
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    @staticmethod
    def reply(step, call):
        choice = {"index": 0, "delta": {"content": DONE}, "finish_reason": "stop"}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            made = {"index": 0, "id": f"call{step}", "type": "function", "function": function}
            choice.update(delta={"tool_calls": [made]}, finish_reason="tool_calls")
        return [{"choices": [choice]}, "[DONE]"]


class Messages:
    @staticmethod
    def results(body):
        return [str(block["content"]) for message in body["messages"]
                for block in message["content"]
                if isinstance(block, dict) and block["type"] == "tool_result"]

    @staticmethod
    def reply(step, call):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{step}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return [
            {"type": "message_start", "message": {
                "id": f"msg_{step}", "type": "message", "role": "assistant", "model": "m",
                "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if call else "end_turn"}},
            {"type": "message_stop"}]


class Responses:
    @staticmethod
    def results(body):
        return [str(item["output"]) for item in body["input"]
                if item.get("type", "").endswith("_call_output")]

    @staticmethod
    def reply(step, call):
        if not call:
            item = {"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": DONE}]}
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "call_id": f"call{step}", "name": call[0],
                    "input": call[1]}
        else:
            item = {"type": "function_call", "call_id": f"call{step}", "name": call[0],
                    "arguments": json.dumps(call[1])}
        response = {"id": f"response{step}"}
        return [{"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response}]


class GenerateContent:
    @staticmethod
    def results(body):
        return [str(part["functionResponse"]["response"]) for content in body["contents"]
                for part in content["parts"] if "functionResponse" in part]

    @staticmethod
    def reply(step, call):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]},
                                 "finishReason": "STOP"}]}]


def event_text(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def scripted(api, calls):
    """A stand-in's `respond`. A request that offers no tools, as for a title, gets plain text."""
    def respond(request):
        if request.method != "POST":
            return Reply(404)
        body = json.loads(request.body)
        step = len(api.results(body))
        call = calls[step] if step < len(calls) and body.get("tools") else None
        return Reply(200, "".join(map(event_text, api.reply(step, call))).encode(),
                     "text/event-stream")

    return respond
