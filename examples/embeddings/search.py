"""Lists a few sentences by how close each is in meaning to the question in its argument."""

import math
import sys

import roost

SENTENCES = [
    "The central bank raised interest rates again.",
    "Knead the dough and let it rise overnight.",
    "Swallows fly south when the days grow short.",
    "Restart the router if the connection drops.",
]

with roost.Client() as client:
    [tensor] = client.infer("minilm", [sys.argv[1], *SENTENCES])["outputs"]

values, width = tensor["data"], tensor["shape"][1]
question, *vectors = (values[start : start + width] for start in range(0, len(values), width))
# The vectors have length 1, so their dot product is the cosine.
scores = [math.fsum(a * b for a, b in zip(question, vector, strict=True)) for vector in vectors]
for score, sentence in sorted(zip(scores, SENTENCES, strict=True), reverse=True):
    print(f"{score:5.2f}  {sentence}")
