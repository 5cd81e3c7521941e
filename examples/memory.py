"""A fact from one session is remembered in the next, even on another provider. This needs the `memory` extra."""

import segue


def main(client: segue.Client) -> None:
    first_session = client.session(model="deepseek/deepseek-flash", user="ada", memory=True)
    first_session.send("I am allergic to peanuts.")
    client.close()  # Facts are extracted in the background; closing waits for them.
    print([memory.text for memory in client.memory.list(user="ada")])

    next_session = client.session(model="anthropic/claude-haiku-5-5", user="ada", memory=True)
    print(next_session.send("Which foods must I avoid?"))


if __name__ == "__main__":
    with segue.Client() as client:
        main(client)
