"""Bodies of ValidatingAdmissionPolicies and their bindings."""

from hushkube.api import kinds as k

POLICIES = k.VALIDATING_ADMISSION_POLICIES
BINDINGS = k.VALIDATING_ADMISSION_POLICY_BINDINGS


def rule(resource="configmaps", *operations, group="", version="v1", **more):
    operations = list(operations) or ["CREATE"]
    return {"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": operations, **more}


def policy(name, *validations, on=None, **spec):
    """A validation may be given as its expression alone."""
    validations = [{"expression": each} if isinstance(each, str) else each for each in validations]
    constraints = {"resourceRules": [on or rule()]}
    return {"metadata": {"name": name}, "spec": {"matchConstraints": constraints, "validations": validations, **spec}}


def binding(name, *actions, **spec):
    return {
        "metadata": {"name": name},
        "spec": {"policyName": name, "validationActions": list(actions) or ["Deny"], **spec},
    }
