"""A user's environment, tools and rewards, which the tests train with and name as plug-ins."""


class Shop:
    """Its reward depends on every call that was run, and its `reset` finishes the prompt."""

    def reset(self, order_id, private_facts, **others):
        self.facts, self.calls = private_facts, 0
        return f" {order_id}?"

    def lookup(self, order_id: str) -> dict:
        """Look up an order.

        Args:
            order_id: Its id.
        """
        self.calls += 1
        return self.facts

    async def calculator(self, expression: str) -> int:
        """Multiply two digits.

        Args:
            expression: Such as 2*3.
        """
        self.calls += 1
        if expression[1] != "*":
            raise ValueError("Only products.")
        return int(expression[0]) * int(expression[2])

    def get_reward(self):
        return self.calls / 3


def lookup(order_id: str) -> dict:
    """Look up an order.

    Args:
        order_id: Its id.
    """
    return {"quantity": int(order_id[0]), "unit_price": 3}


def brevity(completion_ids, **others):
    return [1 / len(ids) + ids[0] / 1000 for ids in completion_ids]


def sometimes(completion_ids, **others):
    return [None if ids[0] % 2 else sum(ids) / 700 for ids in completion_ids]


def by_place(completions, **others):
    return [place % 3 / 3 for place in range(len(completions))]


class Generous(Shop):
    def lookup(self, order_id: str) -> dict:
        return {"quantity": 100}
