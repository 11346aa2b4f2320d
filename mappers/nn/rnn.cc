#include "core/mapper.h"
#include "nn/image.h"

namespace p2o {
namespace {

struct Cell {
  const char* type;
  Ints gates;  // For each of ONNX's gates, its position in Paddle's weights.
  size_t states;
};

class Rnn final : public Mapper {
 public:
  using Mapper::Mapper;

  void Opset7() override {
    Ignore("input_size", "the weights say it");
    Ignore("seed", "nothing is drawn");
    const bool is_test = Attr<bool>("is_test"), drops = Attr<double>("dropout_prob") != 0;
    Require(is_test || !drops || layers_ == 1,
            "it was saved in training mode and drops at random; call eval() before saving");
    const auto count = static_cast<int64_t>(weights_.size());
    Require(layers_ >= 1 && layers_ <= count && count == 4 * layers_ * directions_ &&
                initial_.size() == cell_.states,
            "its weights or states do not fit its layers");
    Value x = Input("x");
    std::vector<Values> last(cell_.states);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      const Values results = Layer(x, layer);
      const Value merged = ToTensor(g, {0, 0, Dim(hidden_) * directions_});  // 0 keeps a size.
      x = g.Op("Reshape", {Transpose(results[0], {0, 2, 1, 3}), merged});
      for (size_t i = 1; i < results.size(); ++i) last[i - 1].push_back(results[i]);
    }
    Output("out", x);
    if (!IsUsed("state")) return;
    Values states;
    for (size_t i = 0; i < cell_.states; ++i)
      states.push_back(UnlessEmpty(Concat(last[i], 0), initial_[i]));
    OutputList("state", states);
  }

 private:
  Values Layer(const Value& x, int64_t layer) const {
    // Paddle lists the two matrices of each layer and direction, and then their biases likewise.
    const int64_t biases = 2 * layers_ * directions_;
    Values inputs = {x, Stacked(layer, 0), Stacked(layer, 1),
                     Concat({Stacked(layer, biases), Stacked(layer, biases + 1)}, 1),
                     lengths_ ? Cast(lengths_, DType::kInt32) : Value()};
    for (const Value& state : initial_) {
      inputs.push_back(Slice(state, 0, layer * directions_, (layer + 1) * directions_));
    }
    Attributes attributes = {{"hidden_size", hidden_},
                             {"direction", directions_ == 2 ? "bidirectional" : "forward"}};
    if (mode_ == "GRU") attributes.push_back({"linear_before_reset", 1});
    if (mode_ == "RNN_RELU") attributes.push_back({"activations", Names(directions_, "Relu")});
    return g.Ops(cell_.type, inputs, attributes, IsUsed("state") ? 1 + cell_.states : 1);
  }

  Value Stacked(int64_t layer, int64_t offset) const {
    Values directions;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Value weight = weights_[offset + 2 * (layer * directions_ + direction)];
      const Values gates = SplitEvenly(weight, 0, cell_.gates.size());
      Values ordered;
      for (int64_t gate : cell_.gates) ordered.push_back(gates[gate]);
      directions.push_back(Concat(ordered, 0));
    }
    return Stack(directions, 0);
  }

  // A sequence of length 0 keeps its initial state in Paddle.
  Value UnlessEmpty(const Value& state, const Value& initial) const {
    if (!lengths_ || !g.HasQuirk("empty_sequence_state")) return state;
    return Where(ViewedAgainst(Greater(lengths_, 0), state, 1), state, initial);
  }

  Cell ReadCell() const {
    if (mode_ == "LSTM") return {"LSTM", {0, 3, 1, 2}, 2};
    if (mode_ == "GRU") return {"GRU", {1, 0, 2}, 1};
    Require(mode_ == "RNN_TANH" || mode_ == "RNN_RELU", "its mode is not known");
    return {"RNN", {0}, 1};
  }

  const std::string mode_ = Attr<std::string>("mode");
  const Cell cell_ = ReadCell();
  const Values initial_ = InputList("pre_state"), weights_ = InputList("weights");
  const Value lengths_ = OptionalInput("lengths");
  const int64_t layers_ = Attr<int64_t>("num_layers"),
                directions_ = Attr<bool>("is_bidirec") ? 2 : 1;
  const int64_t hidden_ = Attr<int64_t>("hidden_size");
};
P2O_MAPPER(Rnn, Signature({"rnn"}, {"x", "pre_state", "weights", "lengths", "dropout_state"},
                          {"out", "dropout_state", "state", "reserve"},
                          "not float64; dropout only in eval mode"));

}  // namespace
}  // namespace p2o
