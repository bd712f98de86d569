from maskfront.testing import RuleConformance


class TestSpaced(RuleConformance):
    rule = "spaced"
