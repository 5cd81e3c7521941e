"""A lead splits a task between two experts, each on its own model."""

import segue


def main(client: segue.Client) -> None:
    lead = client.agent(model="anthropic/claude-sonnet-5-6", system="You lead a design team.")
    analyst = client.agent(name="analyst", model="deepseek/deepseek-v4-pro", system="You analyse data and needs.")
    coder = client.agent(name="coder", model="openai/gpt-6.2-sol", system="You write Python.")
    team = segue.Team(lead=lead, experts=[analyst, coder], max_cost=1.0)

    result = team.run("Design a recommender for a bookshop.")
    for part in result.parts:
        print(f"{part.subtask.expert}: {part.subtask.instructions} (${part.cost}) {part.error or ''}")
    print(result.text)


if __name__ == "__main__":
    with segue.Client() as client:
        main(client)
