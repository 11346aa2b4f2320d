"""The ops that release 0.1.0 converted. Do not add to them.

A rule for one of these needs `replace=True`. A rule for any other op may be older than our mapper
for it, and its program must go on working.
"""

FIRST_BUILT_INS = frozenset(
    """abs acos acosh add add_n addmm affine_channel affine_grid all amax amin any arange argmax
    argmin argsort as_real asin asinh assign assign_value atan atan2 atanh baddbmm batch_norm
    bernoulli bicubic_interp bilinear_interp bitwise_and bitwise_not bitwise_or bitwise_xor bmm
    box_coder broadcast_tensors cast ceil celu channel_shuffle clip concat conv2d conv2d_transpose
    conv3d conv3d_transpose cos cosh cross_entropy_with_softmax cumsum deformable_conv
    depthwise_conv2d depthwise_conv2d_transpose dist distribute_fpn_proposals divide dot dropout
    einsum elementwise_pow elu embedding empty empty_like equal erf exp expand expand_as expm1 eye
    fft_r2c fill flatten flip floor floor_divide fmax fmin fold frobenius_norm full
    full_batch_size_like full_int_array full_like full_with_tensor gather gather_nd gaussian gelu
    generate_proposals generate_proposals_v1 greater_equal greater_than grid_sample group_norm
    hardshrink hardsigmoid hardswish hardtanh imag increment index_add index_put index_sample
    index_select instance_norm inverse is_empty isfinite isinf isnan layer_norm leaky_relu lerp
    less_equal less_than linear_interp linear_v2 linspace log log10 log1p log2 log_softmax
    logical_and logical_not logical_or logical_xor logit logsigmoid logsumexp masked_fill
    masked_select matmul matmul_with_flatten matrix_nms max max_pool2d_with_index
    max_pool3d_with_index maximum maxout mean mean_all memcpy memcpy_d2h memcpy_h2d meshgrid min
    minimum mish ms_deformable_attn multiclass_nms multiclass_nms2 multiclass_nms3 multinomial
    multiply mv nearest_interp nms nonzero norm not_equal numel one_hot p_norm pad pad3d
    partial_concat partial_sum pixel_shuffle pixel_unshuffle pool2d pool3d pow prelu print
    prior_box prod psroi_pool put_along_axis randint real reciprocal relu relu6 remainder
    repeat_interleave repeat_interleave_with_tensor_index reshape reverse rint rnn roi_align
    roi_pool roll round rsqrt scale scatter scatter_nd_add selu set_value set_value_with_tensor
    shape shape64 share_data shuffle_channel sigmoid sign silu sin sinh slice softmax softplus
    softshrink softsign split split_with_num sqrt square squeeze stack stanh strided_slice subtract
    sum swish sync_batch_norm take_along_axis tan tanh tanh_shrink temporal_shift thresholded_relu
    tile topk transpose tril trilinear_interp triu trunc unbind unfold uniform unique unsqueeze
    unstack where yolo_box""".split()
)
