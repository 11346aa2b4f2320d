"""Paddle's spellings of each dtype."""

from __future__ import annotations

from onnx_ir import DataType

#: ONNX dtype -> its name in a PIR type, in a PIR attribute, and its number in a weights file.
_SPELLINGS = {
    DataType.BOOL: ("0.t_bool", "bool", 0),
    DataType.INT16: ("0.t_i16", "int16", 1),
    DataType.INT32: ("0.t_i32", "int32", 2),
    DataType.INT64: ("0.t_i64", "int64", 3),
    DataType.FLOAT16: ("0.t_f16", "float16", 4),
    DataType.FLOAT: ("0.t_f32", "float32", 5),
    DataType.DOUBLE: ("0.t_f64", "float64", 6),
    DataType.UINT8: ("0.t_ui8", "uint8", 20),
    DataType.INT8: ("0.t_i8", "int8", 21),
    DataType.BFLOAT16: ("0.t_bf16", "bfloat16", 22),
    DataType.COMPLEX64: ("0.t_c64", "complex64", 23),
    DataType.COMPLEX128: ("0.t_c128", "complex128", 24),
}

PIR_TYPE = {dtype: spelling[0] for dtype, spelling in _SPELLINGS.items()}
NAME = {dtype: spelling[1] for dtype, spelling in _SPELLINGS.items()}
BY_PIR_TYPE = {spelling[0]: dtype for dtype, spelling in _SPELLINGS.items()}
BY_NUMBER = {spelling[2]: dtype for dtype, spelling in _SPELLINGS.items()}
