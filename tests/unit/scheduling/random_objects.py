"""Random, valid nodes and pods, over so few labels and sizes that constraints meet and limits are hit exactly."""

from tests.unit.scheduling.builders import GPU, HOST, REQUIRED, claim, expression

NODE_LABELS = {"zone": ["a", "b"], "rack": ["r1", "r2", "r3"], "generation": ["3", "5", "new"]}
POD_LABELS = {"app": ["web", "db"], "version": ["1", "2"]}
TEAMS = ["red", "blue"]  # the label `team` of the two namespaces
VOLUMES = {  # the node selector terms of each bound claim
    "anywhere": None,
    "zonal": [{"matchExpressions": [expression("zone", "In", "a")]}],
    "two-racks": [{"matchExpressions": [expression("rack", "In", rack)]} for rack in ("r1", "r2")],
    "by-name": [{"matchFields": [expression("metadata.name", "In", "n0")]}],
}


class RandomObjects:
    def __init__(self, random, namespaces, node_count):
        self.random = random
        self.namespaces = namespaces
        self.node_names = [f"n{i}" for i in range(node_count)]

    def nodes(self):
        return [self._node(name) for name in self.node_names]

    def pod(self, name, often=1.0, relations=1.0):
        """`often` scales the chance of each constraint on nodes, `relations` of each on other pods."""
        pick, chance = self.random.choice, self._chance
        spec = {"containers": [self._container(f"c{i}") for i in range(pick([1, 1, 2]))]}
        spec["initContainers"] = [
            self._container(f"i{i}") | pick([{}, {"restartPolicy": "Always"}]) for i in range(pick([0, 0, 0, 1, 3]))
        ]
        spec["tolerations"] = [self._toleration() for _ in range(pick([0, 1, 2]))]
        spec["affinity"] = affinity = {}
        if chance(0.3 * often):
            port = {"containerPort": 80, "hostPort": 80, "protocol": pick(["TCP", "TCP", "UDP"])}
            port["hostIP"] = pick(["", "0.0.0.0", "127.0.0.2", "127.0.0.3"])
            spec["containers"][0]["ports"] = [port]
        if chance(0.15 * often):
            spec["nodeSelector"] = dict([self._label(NODE_LABELS)])
        if chance(0.25 * often):
            terms = [self._node_term() for _ in range(pick([1, 1, 2]))]
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if chance(0.2 * often):
            spec["volumes"] = [claim(pick(list(VOLUMES)))]
        for kind in ("podAffinity", "podAntiAffinity"):
            if chance(0.2 * relations):
                affinity[kind] = {REQUIRED: [self._affinity_term() for _ in range(pick([1, 1, 1, 2]))]}
        if chance(0.3 * relations):
            keys = self.random.sample(["zone", "rack", HOST], pick([1, 1, 2]))
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        metadata = {"name": name, "namespace": self.namespaces[chance(0.2)], "labels": self._labels(POD_LABELS)}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _node(self, name):
        pick = self.random.choice
        room = {"cpu": pick(["2", "4", "6500m"]), "memory": pick(["4Gi", "8Gi"]), "pods": pick(["3", "20", "20"])}
        room |= pick([{}, {GPU: "2"}]) | pick([{}, {"ephemeral-storage": "2G"}])
        effect = pick(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        taints = [{"key": "dedicated", "value": pick(TEAMS), "effect": effect}] if self._chance(0.25) else []
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {HOST: name, **self._labels(NODE_LABELS)}},
            "spec": {"taints": taints, "unschedulable": self._chance(0.08)},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }

    def _container(self, name):
        pick = self.random.choice
        amounts = {"cpu": pick(["0", "250m", "0.5", "1"]), "memory": pick(["0", "512Mi", "1Gi"])}
        resources = {pick(["requests", "requests", "limits"]): amounts}
        if self._chance(0.08):
            resources.setdefault("limits", {}).update(pick([{GPU: "1"}, {"ephemeral-storage": "1e9"}]))
        return {"name": name, "image": "example.com/work:1", "resources": resources}

    def _toleration(self):
        effect = self.random.choice(["", "", "NoSchedule", "NoExecute"])
        what = [
            {"operator": "Exists"},
            {"key": "dedicated", "operator": "Exists"},
            {"key": "dedicated", "value": self.random.choice(TEAMS)},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        ]
        return {"effect": effect, **self.random.choice(what)}

    def _node_term(self):
        pick = self.random.choice
        if self._chance(0.15):
            return {"matchFields": [expression("metadata.name", pick(["In", "NotIn"]), pick(self.node_names))]}
        if self._chance(0.25):
            return {"matchExpressions": [expression("generation", pick(["Gt", "Lt"]), pick(["3", "4", "5"]))]}
        return {"matchExpressions": [self._expression(NODE_LABELS) for _ in range(pick([0, 1, 1, 1, 1, 2]))]}

    def _affinity_term(self):
        pick = self.random.choice
        term = {
            "topologyKey": pick(["zone", "rack", HOST]),
            **self._pod_selector(["matchLabelKeys", "mismatchLabelKeys"]),
        }
        scopes = [
            {"namespaces": [pick(self.namespaces)]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": pick(TEAMS)}}},
            {"namespaces": self.namespaces[:1], "namespaceSelector": {"matchLabels": {"team": TEAMS[1]}}},
        ]
        return term | (pick(scopes) if self._chance(0.4) else {})

    def _spread(self, key):
        pick = self.random.choice
        return {
            "topologyKey": key,
            "maxSkew": pick([1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule",
            **self._pod_selector(["matchLabelKeys"]),
            **pick([{}, {}, {"minDomains": 3}, {"whenUnsatisfiable": "ScheduleAnyway"}]),
            **pick([{}, {"nodeAffinityPolicy": "Ignore"}]),
            **pick([{}, {"nodeTaintsPolicy": "Honor"}]),
        }

    def _pod_selector(self, kinds_of_keys):
        if self._chance(0.1):
            return self.random.choice([{}, {"labelSelector": {}}])
        apps = {"app": POD_LABELS["app"]}
        selectors = [{"matchLabels": dict([self._label(apps)])}, {"matchExpressions": [self._expression(apps)]}]
        keys = {self.random.choice(kinds_of_keys): ["version"]} if self._chance(0.25) else {}
        return {"labelSelector": self.random.choice(selectors), **keys}

    def _expression(self, labels):
        key = self.random.choice(list(labels))
        operator = self.random.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
        count = self.random.choice([1, 2]) if operator.endswith("In") else 0
        return expression(key, operator, *self.random.sample(labels[key], count))

    def _label(self, labels):
        key = self.random.choice(list(labels))
        return key, self.random.choice(labels[key])

    def _labels(self, labels):
        return {key: self.random.choice(values) for key, values in labels.items() if self._chance(0.9)}

    def _chance(self, probability):
        return self.random.random() < probability
