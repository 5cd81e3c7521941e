"""A scripted model for testing your own agents offline, without keys.

Give `ScriptedModel` the answers in order, and run your code on the client that it makes:

```python
from segue.testing import Fault, ScriptedModel

with ScriptedModel(Fault("server"), "Hello.") as model:
    reply = model.client().chat("Hi")

assert reply.text == "Hello."
assert len(model.requests) == 2  # The first attempt failed, and Segue tried again.
```
"""

from segue.testing.scripted import ScriptedModel
from segue.testing.steps import Call, Fault, Say

__all__ = ["Call", "Fault", "Say", "ScriptedModel"]
