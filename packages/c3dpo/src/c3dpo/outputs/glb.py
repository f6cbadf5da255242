"""A scene as a GLB file: an animated armature for each track, with a mesh of its bones skinned to it."""

import numpy as np
import pygltflib as gltf

from accelvision_common.media import GlbBuilder
from c3dpo.motion.smoothing import Array
from c3dpo.outputs.armature import Armature
from c3dpo.outputs.scenes import Motion, Scene

_THICKNESS = 0.012  # of the figure's size
# An octahedron from vertex 0 to vertex 5, around a ring of four.
_TRIANGLES = np.array([(0, 1 + (k + 1) % 4, 1 + k) for k in range(4)] + [(5, 1 + k, 1 + (k + 1) % 4) for k in range(4)])


def glb(scene: Scene) -> bytes:
    """The scene must be in metres. Time starts at its first frame."""
    builder, animation = GlbBuilder(), gltf.Animation(name=scene.clip or "motion")
    surface = gltf.PbrMetallicRoughness(baseColorFactor=[0.2, 0.45, 0.8, 1.0], metallicFactor=0.0)
    builder.document.materials.append(gltf.Material(pbrMetallicRoughness=surface))
    for motion in scene.motions:
        armature = Armature.of(motion, scene.bones)
        nodes = _add_joints(builder, armature, scene, motion)
        _add_skin(builder, armature, nodes, f"track {motion.track} bones")
        seconds = scene.times(motion.frames) - scene.times(scene.frames[:1])
        times = builder.accessor(seconds.astype(np.float32), bounds=True)
        for path, values in {"translation": armature.translations, "rotation": armature.rotations}.items():
            for joint, node in enumerate(nodes):
                target = gltf.AnimationChannelTarget(node=node, path=path)
                animation.channels.append(gltf.AnimationChannel(sampler=len(animation.samplers), target=target))
                keys = builder.accessor(values[:, joint].astype(np.float32))
                animation.samplers.append(gltf.AnimationSampler(input=times, output=keys))
    builder.document.animations.append(animation)
    return builder.to_bytes()


def _add_joints(builder: GlbBuilder, armature: Armature, scene: Scene, motion: Motion) -> list[int]:
    document = builder.document
    rig = builder.node(gltf.Node(name=f"track {motion.track}"), root=True)
    nodes: list[int] = []
    for slot, parent, translation in zip(armature.slots, armature.parents, armature.translations[0], strict=True):
        nodes.append(builder.node(gltf.Node(name=scene.names[slot], translation=translation.tolist())))
        document.nodes[nodes[parent] if parent >= 0 else rig].children.append(nodes[-1])
    return nodes


def _add_skin(builder: GlbBuilder, armature: Armature, nodes: list[int], name: str) -> None:
    """Each bone's tip follows its own joint, and the rest of it the joint at its head."""
    document, rest = builder.document, armature.rest
    thickness = _THICKNESS * float(np.linalg.norm(np.ptp(rest, axis=0)))
    vertices, owners = [], []
    for head, tail in armature.bones:
        start = rest[head] - (0, thickness * (head == tail), 0)
        vertices.append(_octahedron(start, rest[tail], thickness))
        owners += [head] * 5 + [tail]
    joints, weights = np.zeros((len(owners), 4), np.uint16), np.zeros((len(owners), 4), np.float32)
    joints[:, 0], weights[:, 0] = owners, 1
    attributes = gltf.Attributes(
        POSITION=builder.accessor(np.concatenate(vertices).astype(np.float32), gltf.ARRAY_BUFFER, bounds=True),
        JOINTS_0=builder.accessor(joints, gltf.ARRAY_BUFFER),
        WEIGHTS_0=builder.accessor(weights, gltf.ARRAY_BUFFER),
    )
    corners = (_TRIANGLES + 6 * np.arange(len(vertices))[:, None, None]).ravel().astype(np.uint32)
    indices = builder.accessor(corners, gltf.ELEMENT_ARRAY_BUFFER)
    inverse_binds = np.tile(np.eye(4, dtype=np.float32), (len(nodes), 1, 1))
    inverse_binds[:, :3, 3] = -rest
    builder.node(gltf.Node(name=name, mesh=len(document.meshes), skin=len(document.skins)), root=True)
    document.meshes.append(gltf.Mesh(primitives=[gltf.Primitive(attributes=attributes, indices=indices, material=0)]))
    document.skins.append(gltf.Skin(joints=nodes, inverseBindMatrices=builder.accessor(inverse_binds)))


def _octahedron(head: Array, tail: Array, thickness: float) -> Array:
    """(6, 3), in the shape that Blender gives a bone."""
    along = (tail - head) / max(float(np.linalg.norm(tail - head)), 1e-12)
    across = np.cross(along, np.eye(3)[abs(along).argmin()])
    across *= thickness / max(float(np.linalg.norm(across)), 1e-12)
    ring = head + 0.15 * (tail - head) + np.array([across, np.cross(along, across), -across, -np.cross(along, across)])
    return np.array([head, *ring, tail])
