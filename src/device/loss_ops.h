#pragma once

// The losses of whole texts; see ops.h for the conventions. Each also gives `scale` times the gradient of its summed
// loss, since that is as small as its input.

#include "base/tensor.h"

namespace trireme::op {

// For P pairs of a chosen and a rejected text. A text's reward r is its score less its reference.
struct PairLoss {
  enum class Form {
    kSigmoid,  // -ln sigmoid(beta (r+ - r-) - margin)
    kIpo,      // (r+ / length+ - r- / length- - 1 / (2 beta))^2
  };
  enum Column { kChosenReference, kRejectedReference, kChosenLength, kRejectedLength, kMargin, kColumns };

  Tensor totals;    // [1, 2] fp64 +=: the summed loss, and the pairs with r+ > r-
  Tensor rewards;   // [1, 2] fp64 +=: the sums of beta r+ and of beta r-
  Tensor d_scores;  // [P, 2]; optional
  Tensor scores;    // [P, 2] fp32: the chosen text's, then the rejected one's
  Tensor pairs;     // [P, kColumns] fp32
  Form form = Form::kSigmoid;
  float beta = 1;
  float scale = 1;
};

// For N texts and C classes. A text's loss is the cross-entropy of its softmax, or else the mean over the classes of
// the binary cross-entropy or of the squared error.
struct ClassLoss {
  enum class Form { kSingleLabel, kMultiLabel, kRegression };
  enum Count { kTruePositives, kPredicted, kLabelled, kCounts };

  // [1, 2] fp64 +=: the summed loss, and the texts with every class right. For regression, the second is the sum of
  // the texts' mean absolute errors.
  Tensor totals;
  // [kCounts, C] fp64 +=, but for regression. A class is predicted by the first largest logit, or with several labels
  // by any that is above 0; it is labelled by more than one half.
  Tensor counts;
  Tensor d_logits;  // [N, C]; optional
  Tensor logits;    // [N, C] fp32
  Tensor labels;    // [N, C] fp32; a single label's row adds up to 1
  Form form = Form::kSingleLabel;
  float scale = 1;

  // For single labels, as in torch.nn.CrossEntropyLoss: a class's term is its weight, times its label after this share
  // of the label has been spread over all classes. A text whose labels are all 0 then has no loss.
  Tensor class_weights;  // [1, C] fp32; optional
  float smoothing = 0;   // needs the weights
};

}  // namespace trireme::op
