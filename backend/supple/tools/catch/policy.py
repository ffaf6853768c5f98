"""The learned hand: scene points that attend to their Gaussians' motion, and a rectified flow over key poses."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Floats, Ints, unit
from ...core.linalg.tensors import to_array, to_tensor
from ...core.weights import read_network, shipped_weights
from .moves import KEYS, MOVES, STEP, Hand, Move, Plan
from .tuning import FLOW_STEPS
from .watching import Sight

FORMAT_VERSION = 1
_WIDTH, _HEADS, _CONTEXT, _FLOW_WIDTH = 64, 4, 128, 256
_STRIDE = 0.1  # metres that a key pose's numbers count in
_PLAN_SIZE = 7 * KEYS


@dataclass(frozen=True)
class GoalFrame:
    """The policy looks along X at its goal, so it has no need to learn each direction anew."""

    turns: Floats  # (B, 3, 3) from arm space

    @classmethod
    def of(cls, sight: Sight) -> "GoalFrame":
        ahead = unit(sight.origin * [1, 1, 0] + [1e-9, 0, 0])
        up = np.broadcast_to([0.0, 0.0, 1.0], ahead.shape)
        return cls(np.stack([ahead, np.cross(up, ahead), up], 1))

    def enter(self, vectors: Floats) -> Floats:
        return (vectors.reshape(len(self.turns), -1, 3) @ self.turns.swapaxes(1, 2)).reshape(vectors.shape)

    def leave(self, vectors: Floats) -> Floats:
        return (vectors.reshape(len(self.turns), -1, 3) @ self.turns).reshape(vectors.shape)


class Policy(nn.Module):
    """Sights are a batch of B; hands and plans are (B, H), for training tries several hands on each sight."""

    def __init__(self, velocities: bool = True, token: bool = True) -> None:
        super().__init__()
        self._has_velocities, self._has_token = velocities, token
        self.neighbour, self.point = _mlp(21, _WIDTH, _WIDTH), _mlp(4, _WIDTH, _WIDTH)
        self.token = nn.Parameter(torch.zeros(_WIDTH))
        self.keys = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.mix, self.importance = _mlp(_WIDTH, _WIDTH, _WIDTH), nn.Linear(_WIDTH, _HEADS)
        self.scene = _mlp(_HEADS * _WIDTH + 3 + len(MOVES), _FLOW_WIDTH, _CONTEXT)
        self.situation, self.draft = nn.Linear(_CONTEXT + 17, _FLOW_WIDTH), nn.Linear(_PLAN_SIZE + 1, _FLOW_WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_FLOW_WIDTH), _mlp(_FLOW_WIDTH, _FLOW_WIDTH, _FLOW_WIDTH)) for _ in range(4)
        )
        self.out = nn.Linear(_FLOW_WIDTH, _PLAN_SIZE)

    def assess(self, moves: Ints, sight: Sight, hand: Hand, frame: GoalFrame) -> Tensor:
        """(B, H, width): what the flow is conditioned on. `moves` are (B,) places in `MOVES`."""
        away, steps = frame.enter(hand.places[..., -1, :] - sight.origin[:, None]), np.diff(hand.places, axis=-2)
        state = [away / 0.6, np.tanh(away / 0.1), frame.enter(steps).reshape(*away.shape[:2], 6) / STEP]
        state += [frame.enter(hand.facing), hand.has_acted[..., None], np.log(hand.speed)[..., None]]
        scene = self._scene(moves, sight, frame)[:, None].expand(-1, away.shape[1], -1)
        situation: Tensor = self.situation(torch.cat([scene, self._joined(state)], -1))
        return self.blocks[0](situation) + situation

    def forward(self, situation: Tensor, draft: Tensor, time: Tensor) -> Tensor:
        """The finished plan that a draft flows towards; it is noise at time 0 and finished at 1."""
        hidden = situation + self.draft(torch.cat([draft, time], -1))
        for block in self.blocks[1:]:
            hidden = hidden + block(hidden)
        finished: Tensor = self.out(hidden)
        return finished

    @torch.no_grad()
    def plans(self, moves: Ints, sight: Sight, hand: Hand, random: np.random.Generator) -> Plan:
        frame = GoalFrame.of(sight)
        situation = self.assess(moves, sight, hand, frame)
        draft = self._joined([random.standard_normal((*situation.shape[:2], _PLAN_SIZE))])
        for step in range(FLOW_STEPS):
            finished = self(situation, draft, torch.full_like(draft[..., :1], step / FLOW_STEPS))
            draft = draft + (finished - draft) / (FLOW_STEPS - step)
        keys = to_array(draft).astype(float).reshape(*draft.shape[:2], KEYS, 7)
        places = hand.places[..., -1:, :] + _STRIDE * frame.leave(keys[..., :3])
        return Plan(places, unit(frame.leave(keys[..., 3:6])), keys[..., 6] > 0)

    def plan(self, move: Move, sight: Sight, hand: Hand, seed: int) -> Plan:
        """For one sight and one hand."""
        sights = Sight(*(np.asarray(values)[None] for values in vars(sight).values()))
        hands = Hand(*(np.asarray(values)[None, None] for values in vars(hand).values()))
        plans = self.plans(np.array([list(MOVES).index(move.name)]), sights, hands, np.random.default_rng(seed))
        return Plan(*(values[0, 0] for values in vars(plans).values()))

    def numbers(self, plan: Plan, hand: Hand, frame: GoalFrame) -> Tensor:
        """(B, H, size): a plan as the flow gives it."""
        strides = frame.enter(plan.places - hand.places[..., -1:, :]) / _STRIDE
        return self._joined([strides, frame.enter(plan.facings), 2.0 * plan.has_acted[..., None] - 1]).flatten(-2)

    def _scene(self, moves: Ints, sight: Sight, frame: GoalFrame) -> Tensor:
        # Once on a scale for what creeps, and once on one for what flies.
        motions = frame.enter(sight.motions) * self._has_velocities
        motions = np.stack([np.tanh(motions / [[0.6], [3.0], [2.0]]), motions / [[3.0], [10.0], [10.0]]], -1)
        offsets = np.tanh(frame.enter(sight.offsets) / 0.03)
        neighbours = self.neighbour(self._joined([offsets, motions.reshape(*offsets.shape[:-1], 18)]))
        places = np.arcsinh(frame.enter(sight.points - sight.origin[:, None]) / 0.1)
        points = self.point(self._joined([places, sight.is_goal[..., None]]))
        if self._has_token:
            neighbours = neighbours.unflatten(-1, (_HEADS, -1))
            queries = self.keys(points + self.token).unflatten(-1, (_HEADS, -1))
            attention = ((neighbours * queries[:, :, None]).sum(-1, keepdim=True) / 4).softmax(2)
            points = points + (attention * neighbours).sum(2).flatten(-2)
        else:
            points = points + neighbours.mean(2)
        points = points + self.mix(points)
        pooled = (self.importance(points).softmax(1).mT @ points).flatten(1)
        given = self._joined([frame.enter(sight.origin) / 0.6, np.eye(len(MOVES))[moves]])
        scene: Tensor = self.scene(torch.cat([pooled, given], 1))
        return scene

    def _joined(self, arrays: list[np.ndarray]) -> Tensor:
        return to_tensor(np.concatenate(arrays, -1), self.token.device)


def trained_policy(device: torch.device) -> Policy:
    remedy = "install Supple again, or choose the Forecast reflex"
    return read_network(Policy, shipped_weights("catch"), FORMAT_VERSION, device, remedy)


def _mlp(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))
