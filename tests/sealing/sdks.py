"""Asking the loopback model one question, through each provider's own SDK."""

import asyncio

import aiohttp
import anthropic
import boto3
import curl_cffi.requests
import httpx
import ollama
import openai
import requests
from google import genai
from langchain_openai import ChatOpenAI

EARLY, LATE = "2024-05-10", "2024-09-10"


def user(text):
    return [{"role": "user", "content": text}]


def openai_client(world):
    return openai.OpenAI(base_url=f"{world.url}/v1", api_key="unused", max_retries=0)


def chat(world, text, model="gpt-4o", **options):
    reply = openai_client(world).chat.completions.create(model=model, messages=user(text), **options)
    if options.get("stream"):
        return "".join(chunk.choices[0].delta.content for chunk in reply)
    return reply.choices[0].message.content


def responses(world, text, **options):
    reply = openai_client(world).responses.create(model="gpt-4o", input=text, **options)
    return list(reply)[-1].response.output_text if options.get("stream") else reply.output_text


def claude_client(world):
    return anthropic.Anthropic(base_url=world.url, api_key="unused", max_retries=0)


def claude(world, text, **options):
    reply = claude_client(world).beta.messages.create(
        model="claude", max_tokens=9, messages=user(text), **options
    )
    if options.get("stream"):
        return "".join(event.delta.text for event in reply if event.type == "content_block_delta")
    return reply.content[0].text


def gemini_client(world):
    return genai.Client(api_key="unused", http_options={"base_url": world.url})


def gemini(world, text, stream=False, **config):
    with gemini_client(world) as client:
        asked = {"model": "gemini-2.5-flash", "contents": text, "config": config}
        if stream:
            return "".join(each.text for each in client.models.generate_content_stream(**asked))
        return client.models.generate_content(**asked).text


def bedrock_client(world):
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=world.url, **keys)


def bedrock(world, text, stream=False, **options):
    client = bedrock_client(world)
    asked = {"modelId": "us.amazon.nova-pro-v1:0", "messages": user([{"text": text}]), **options}
    if stream:
        deltas = filter(
            None, (each.get("contentBlockDelta") for each in client.converse_stream(**asked)["stream"])
        )
        return "".join(each["delta"]["text"] for each in deltas)
    return client.converse(**asked)["output"]["message"]["content"][0]["text"]


def local(world, text, stream=False, **options):
    reply = ollama.Client(world.url, verify=False).chat("small", user(text), stream=stream, **options)
    return "".join(each.message.content for each in (reply if stream else [reply]))


def by_hand(post):
    def ask(world, text, stream=False):
        world.compresses = True
        reply = post(f"{world.url}/v1/chat/completions", json={"model": "m", "messages": user(text)})
        return reply["choices"][0]["message"]["content"]

    return ask


async def post_with_aiohttp(url, json):
    async with aiohttp.ClientSession() as session, session.post(url, json=json) as reply:
        return await reply.json()


def async_chat(world, text, stream=False):
    model = ChatOpenAI(
        model="gpt-4o", base_url=f"{world.url}/v1", api_key="unused", max_retries=0, streaming=stream
    )
    return asyncio.run(model.ainvoke(text)).text


SDKS = {
    **{each.__name__: each for each in (chat, responses, claude, gemini, bedrock, local, async_chat)},
    "requests": by_hand(lambda url, json: requests.post(url, json=json).json()),
    "httpx": by_hand(lambda url, json: httpx.post(url, json=json, verify=False).json()),
    "curl_cffi": by_hand(lambda url, json: curl_cffi.requests.post(url, json=json).json()),
    "aiohttp": by_hand(lambda url, json: asyncio.run(post_with_aiohttp(url, json))),
}
