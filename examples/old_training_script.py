"""Fits a line, in the style of the years when a reduction had shape [1].

As written it runs on Paddle 1.8 and raises IndexError on Paddle 3.
After `opconform lint --fix` it runs on both.
"""

from functools import reduce

import numpy as np
import paddle

if paddle.__version__.startswith("1."):
    from paddle import fluid

    fluid.enable_dygraph()
    layers, to_tensor = fluid.layers, fluid.dygraph.to_variable
    model = fluid.dygraph.Linear(2, 1)
    optimizer = fluid.optimizer.SGD(0.1, parameter_list=model.parameters())
else:
    layers, to_tensor = paddle, paddle.to_tensor
    model = paddle.nn.Linear(2, 1)
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())

model.weight.set_value(np.zeros((2, 1), "float32"))
points = np.random.RandomState(0).randn(32, 2).astype("float32")
batch = to_tensor(points)
labels = to_tensor(points @ np.float32([[2], [-3]]) + 1)
print("first sample:", batch.numpy()[0])

for step in range(41):
    loss = layers.mean(layers.square(model(batch) - labels))
    loss.backward()
    optimizer.minimize(loss)
    model.clear_gradients()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.numpy()[0]:.4f}")

final_loss = loss.numpy()[0]
print("values in the loss:", reduce(lambda a, b: a * b, loss.shape))
print("converged:", final_loss < 0.01)
