"""Two keys share the load. If both fail, another provider answers."""

import segue

CONFIG = {
    "routes": {
        "smart": {
            "strategy": "least_busy",
            "instances": [
                {"model": "openai/gpt-6.2-sol", "api_key": "${OPENAI_KEY_1}", "rpm": 500},
                {"model": "openai/gpt-6.2-sol", "api_key": "${OPENAI_KEY_2}", "rpm": 300},
            ],
            "fallbacks": ["anthropic/claude-sonnet-5-6"],
        }
    }
}


def main(client: segue.Client) -> None:
    reply = client.chat("Why is the sky blue?", model="smart")
    print(reply.text)
    for attempt in reply.attempts:
        print(f"{attempt.model}: {attempt.outcome} after {attempt.latency:.2f} s")


if __name__ == "__main__":
    with segue.Client(CONFIG) as client:
        main(client)
