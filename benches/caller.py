"""A benchmark program whose items each make many calls, with as little CPU of its own as can be."""

import asyncio
import json
import sys
from typing import Any
from urllib.parse import urlsplit

CALLS_AN_ITEM = 250
FILLER = "word " * 400


async def call_many(line: dict[str, Any]) -> None:
    url = urlsplit(line["base_url"])
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    head = f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\n"
    head += f"Authorization: Bearer {line['api_key']}\r\nContent-Type: application/json\r\n"
    for number in range(CALLS_AN_ITEM):
        message = {"role": "user", "content": f"{line['item']} {number} {FILLER}"}
        body = json.dumps({"model": "tested", "messages": [message]})
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        answer = (await reader.readuntil(b"\r\n\r\n")).lower()
        reply = await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
        if not answer.startswith(b"http/1.1 200"):
            sys.exit(reply.decode())
    writer.close()
    print(json.dumps({"id": line["id"], "score": 1}), flush=True)


async def main() -> None:
    running = []
    while text := await asyncio.to_thread(sys.stdin.readline):
        line = json.loads(text)
        if line["kind"] == "items":
            items = [{"id": number} for number in range(line["args"]["items"])]
            print(json.dumps({"id": line["id"], "items": items}), flush=True)
        else:
            running.append(asyncio.create_task(call_many(line)))
    await asyncio.gather(*running)


if __name__ == "__main__":
    asyncio.run(main())
