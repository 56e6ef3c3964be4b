"""The manifests' pods as local processes. Only hosts, ports and paths are changed."""

import base64
import json
import re
import shlex

import httpx

from roost_common.processes import ProcessGroup
from tests.local.rig import Terminal
from tests.support.processes import free_port, listens


def stored_secrets(kubectl):
    """Each Secret's files, by its name."""
    items = json.loads(kubectl.run("-n", "roost", "get", "secrets", "-o", "json"))["items"]
    return {
        item["metadata"]["name"]: {key: base64.b64decode(value).decode() for key, value in item["data"].items()}
        for item in items
    }


class Addresses(dict):
    """A free port for each pod's port."""

    def __missing__(self, key):
        while (port := free_port()) + 1 != free_port():  # MLServer also takes the next.
            pass
        return self.setdefault(key, port)


class Container:
    def __init__(self, manifests, name, pod_name, secrets, addresses, folder):
        self._spec, pod = manifests.containers()[name]
        self._pod_name, self._addresses, self.name = pod_name, addresses, f"{pod_name}/{name}"
        folder = folder / pod_name
        for volume in pod["volumes"]:
            _fill(folder / volume["name"], volume.get("secret"), secrets)
        self._paths = {mount["mountPath"]: str(folder / mount["name"]) for mount in self._spec["volumeMounts"]}
        given = {"POD_INDEX": pod_name.rpartition("-")[2], "POD_IP": "127.0.0.1"}
        command, variables = manifests.launch(self._spec, given)
        variables = {name: self._mapped(value) for name, value in variables.items()}
        for variable in self._spec.get("env", ()):
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                variables[variable["name"]] = secrets[source["name"]][source["key"]]
        self._shell, self.log = Terminal(folder, variables), folder / f"{name}.log"
        self._command = list(map(self._mapped, command))

    def start(self):
        with self.log.open("a") as log:
            self.process = ProcessGroup(self._command, env=self._shell.env, stdout=log, stderr=log)
        return self.process

    def passes(self, *kinds):
        """Whether all of its probes of those kinds do."""
        assert self.process.running, self.log.read_text()
        return all(self._passes(self._spec[f"{kind}Probe"]) for kind in kinds if f"{kind}Probe" in self._spec)

    def _passes(self, probe):
        if "exec" in probe:
            return self._shell.attempt(shlex.join(map(self._mapped, probe["exec"]["command"]))).returncode == 0
        target = probe.get("httpGet") or probe["tcpSocket"]
        (port,) = (each["containerPort"] for each in self._spec["ports"] if each["name"] == target["port"])
        if not listens(port := self._addresses[self._pod_name, port]):
            return False
        if "tcpSocket" in probe:
            return True
        url = f"{target['scheme'].lower()}://127.0.0.1:{port}{target['path']}"
        return httpx.get(url, verify=False, trust_env=False, timeout=30).is_success  # A kubelet checks no certificate.

    def _mapped(self, text):
        def address(found):
            return f"127.0.0.1:{self._addresses[found['pod'] or self._pod_name, int(found['port'])]}"

        text = re.sub(r"(?:(?P<pod>scheduler-\d)\.scheduler|0\.0\.0\.0|127\.0\.0\.1):(?P<port>\d+)", address, text)
        return re.sub(r"(^|(?<==))/\w+", lambda found: self._paths[found[0]], text)


def _fill(folder, source, secrets):
    folder.mkdir(parents=True, exist_ok=True)
    if source and not source.get("optional"):
        for key, content in secrets[source["secretName"]].items():
            (folder / key).write_text(content)
