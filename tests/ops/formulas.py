"""Graphs of ops that Paddle's CPU build cannot run. A NumPy formula stands in for their kernel."""

import json

import numpy as np
import paddle

_ATTRIBUTE_TYPES = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}


def by_formula(graph, formula):
    """`formula` takes float64 for the first tensor's float dtype, and returns it."""

    def marked(*tensors):
        return graph(*tensors)

    def in_float64(*arrays):
        with np.errstate(all="ignore"):
            results = formula(*(x.astype("float64") if x.dtype.kind == "f" else x for x in arrays))
        results = results if isinstance(results, list) else [results]
        return [x.astype(arrays[0].dtype) if x.dtype.kind == "f" else x for x in results]

    marked.formula = in_float64
    return marked


def custom_op(name, formula, dtype=None, **attributes):
    """A toolkit's op on all the inputs. Its library is absent, so it is written into the file."""

    def stand_in(*tensors):
        total = paddle.add_n([x.astype("float32").sum() for x in tensors])
        return paddle.conj(total.astype(dtype or tensors[0].dtype))

    def rewrite(folder):
        path = folder / "model.json"
        model = json.loads(path.read_text())
        ops = model["program"]["regions"][0]["blocks"][0]["ops"]
        [op] = (op for op in ops if op["#"] == "1.conj")
        op["#"] = f"3.{name}"
        names = {
            item["AT"]["D"]: data["O"][0]["%"]
            for data in ops
            for item in data["A"]
            if data["#"] == "1.data" and item["N"] == "name"
        }
        op["I"] = [{"%": names[key]} for key in sorted(names)]
        op["A"] = [
            {"N": key, "AT": {"#": _ATTRIBUTE_TYPES[type(value)], "D": value}}
            for key, value in attributes.items()
        ]
        path.write_text(json.dumps(model))

    graph = by_formula(stand_in, formula)
    graph.rewrite = rewrite
    return graph
