"""What a user says in one session is there in the next, on another provider. It needs the `memory` extra."""

import segue


def main(client: segue.Client) -> None:
    client.session(model="deepseek/deepseek-flash", user="ada", memory=True).send("I am allergic to peanuts.")
    client.close()  # Facts are extracted in the background; closing waits for them.
    print([memory.text for memory in client.memory.list(user="ada")])
    print(client.session(model="anthropic/claude-haiku-5-5", user="ada", memory=True).send("Which foods must I avoid?"))


if __name__ == "__main__":
    with segue.Client() as client:
        main(client)
