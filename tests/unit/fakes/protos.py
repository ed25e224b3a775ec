"""The parts of CRI, NRI and ttrpc that tests need, as classes of the official protobuf library.

Field numbers are those of kubernetes/cri-api, containerd/nri and containerd/ttrpc.
"""

from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def _messages(package, **messages):
    """Each message is a list of "[repeated] type name number"; the type `map` is of strings."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for declaration in filter(None, fields.split(",")):
            *repeated, kind, name, number = declaration.split()
            label = _Field.LABEL_REPEATED if repeated or kind == "map" else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind == "map":
                entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
                entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
                entry.field.add(name="value", number=2, type=_Field.TYPE_STRING)
                kind = f"{message_name}.{entry.name}"
            if kind[0].isupper():
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptors = {name: pool.FindMessageTypeByName(f"{package}.{name}") for name in messages}
    return SimpleNamespace(**{name: message_factory.GetMessageClass(d) for name, d in descriptors.items()})


cri = _messages(
    "cri",
    VersionResponse="string version 1, string runtime_name 2, string runtime_version 3",
    PodSandboxMetadata="string name 1, string uid 2, string namespace 3",
    PodSandbox="string id 1, PodSandboxMetadata metadata 2, int32 state 3, int64 created_at 4,"
    "map labels 5, map annotations 6, string runtime_handler 7",
    ListPodSandboxResponse="repeated PodSandbox items 1",
    ContainerMetadata="string name 1",
    Container="string id 1, string pod_sandbox_id 2, ContainerMetadata metadata 3, int32 state 6,"
    "int64 created_at 7,"
    "map labels 8, map annotations 9",
    ListContainersResponse="repeated Container containers 1",
    ContainerStatusRequest="string container_id 1",
    LinuxContainerResources="int64 cpu_period 1, int64 cpu_quota 2, int64 cpu_shares 3",
    ContainerResources="LinuxContainerResources linux 1",
    ContainerStatus="string id 1, int32 state 3, ContainerResources resources 16",
    ContainerStatusResponse="ContainerStatus status 1",
    LinuxRuntimeConfiguration="int32 cgroup_driver 1",
    RuntimeConfigResponse="LinuxRuntimeConfiguration linux 1",
)

ttrpc = _messages(
    "ttrpc",
    Request="string service 1, string method 2, bytes payload 3, int64 timeout_nano 4",
    Status="int32 code 1, string message 2",
    Response="Status status 1, bytes payload 2",
)

nri = _messages(
    "nri",
    RegisterPluginRequest="string plugin_name 1, string plugin_idx 2",
    ConfigureRequest="string config 1, string runtime_name 2, string runtime_version 3,"
    "int64 registration_timeout 4, int64 request_timeout 5",
    ConfigureResponse="int32 events 2",
    PodSandbox="string id 1, string name 2, string uid 3, string namespace 4, map labels 5,"
    "map annotations 6, string runtime_handler 7",
    OptionalInt64="int64 value 1",
    LinuxCPU="OptionalInt64 quota 2, OptionalInt64 period 3, string cpus 6",
    LinuxResources="LinuxCPU cpu 2",
    LinuxContainer="LinuxResources resources 3, string cgroups_path 5",
    Container="string id 1, string pod_sandbox_id 2, string name 3, int32 state 4,"
    "repeated string env 8, LinuxContainer linux 11",
    SynchronizeRequest="repeated PodSandbox pods 1, repeated Container containers 2, bool more 3",
    SynchronizeResponse="bool more 2",
    StateChangeEvent="int32 event 1, PodSandbox pod 2, Container container 3",
    ContainerRequest="PodSandbox pod 1, Container container 2, LinuxResources linux_resources 3",
)
