"""The one way in for data: columns, targets, weights, copies and hold-outs; and the ensemble.

scikit-learn is loaded only by the functions that need it.
"""
