"""Find which measurements of a tumour's cell nuclei tell whether it is malignant.

Ranks the 30 features of the Wisconsin diagnostic breast cancer data (W. H. Wolberg, W. N. Street
and O. L. Mangasarian; it ships with scikit-learn), and tests an LS-SVM as they are added.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from lssvm_fast import LSSVMClassifier, PolarizationSelector, feature_curve

data = load_breast_cancer()
X_train, X_test, y_train, y_test = train_test_split(
    data.data, data.target, test_size=1 / 3, stratify=data.target, random_state=0
)

# The columns need no scaling. The ranking sees the training rows only.
selector = PolarizationSelector().fit(X_train, y_train)
curve = feature_curve(
    LSSVMClassifier(), X_train, y_train, ranking=selector.ranking_, test=(X_test, y_test)
)

print(f"Ranked and trained on {len(y_train)} tumours, tested on {len(y_test)} others.\n")
print(f"rank  {'feature':<24} {'score':>9}  accuracy with the features so far")
for column, accuracy in zip(curve["order"][0], curve["score"], strict=True):
    rank, name = selector.ranking_[column], data.feature_names[column]
    print(f"{rank:>4}  {name:<24} {selector.scores_[column]:>9.3g}  {accuracy:.1%}")
