import paddle

from onnxbase import normal
from p2o_ext.paddle_passes.simplify import simplify
from p2o_ext.read.model import open_model


def test_a_value_knows_its_producer_and_each_use(op_case, rng):
    def graph(x):
        y = paddle.tanh(x)
        return paddle.add(paddle.multiply(y, y), paddle.exp(y))

    folder = op_case(graph, [normal(rng, 3)]).folder
    program = open_model(folder, None, lambda _: None).program
    simplify(program)

    body = program.body
    [y] = next(op for op in body.ops if op.name == "tanh").results
    assert y.producer.name == "tanh"
    assert sorted(op.name for op in y.uses) == ["exp", "multiply", "multiply"]
    assert body.arguments[0].producer is None
    assert (y.is_yielded, body.yields[0].is_yielded) == (False, True)
