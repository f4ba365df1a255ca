"""What the scripts in this folder train: a line, by gradient descent, with no library."""

POINTS = [(x / 10, 3 * x / 10 + 1) for x in range(-10, 11)]


def train(lr, epochs=5, bias=True):
    slope = offset = 0.0
    for epoch in range(epochs):
        errors = [(slope * x + offset - y, x) for x, y in POINTS]
        slope -= lr * sum(error * x for error, x in errors) / len(POINTS)
        offset -= lr * sum(error for error, _ in errors) / len(POINTS) * bias
        loss = sum((slope * x + offset - y) ** 2 for x, y in POINTS) / len(POINTS)
        print(f"epoch {epoch} loss {loss}")
