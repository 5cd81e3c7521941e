"""A support agent that begins on a cheap model, and moves to a stronger one in the middle of the conversation."""

import segue

ORDERS = {"A-17": "lost in the post"}


def main(client: segue.Client) -> None:
    def order_status(order: str) -> str:
        """Look up an order.

        Args:
            order: Its number, such as A-17.
        """
        return ORDERS.get(order, "no such order")

    def escalate() -> str:
        """Hand over to a senior colleague, when the customer is owed money."""
        for change in session.switch("anthropic/claude-sonnet-5-6"):
            print("changed:", change)
        return "You are now the senior colleague."

    session = client.session(
        model="deepseek/deepseek-flash", system="You help a shop's customers.", tools=[order_status, escalate]
    )
    for question in ("Where is order A-17?", "Then I want my money back."):
        reply = session.send(question)
        print(f"{reply.model}: {reply.text}")


if __name__ == "__main__":
    with segue.Client() as client:
        main(client)
