"""Predict how far a patient's diabetes progresses in a year, with error bars.

Tunes an LS-SVM on the diabetes data of Efron, Hastie, Johnstone and Tibshirani (it ships with
scikit-learn), and checks its 90% intervals on patients that it has not seen.
"""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from lssvm_fast import LSSVMRegressorCV

X, y = load_diabetes(return_X_y=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, random_state=1)

model = LSSVMRegressorCV().fit(X_train, y_train)
predicted = model.predict(X_test)
low, high = model.predict_interval(X_test, coverage=0.9).T

print("predicted  90% interval  observed")
for row in range(10):
    print(f"{predicted[row]:>9.0f}  {low[row]:>5.0f} to {high[row]:>3.0f}  {y_test[row]:>8.0f}")

covered = np.mean((low <= y_test) & (y_test <= high))
print(f"\nLeave-one-out chose C = {model.C_:.3g}. On {len(y_test)} new patients,")
print(f"R^2 is {model.score(X_test, y_test):.2f} and the intervals cover {covered:.1%}.")
