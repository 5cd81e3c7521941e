"""Limits and health that hold across processes, in Redis. While Redis is away, each process goes by its own."""

import asyncio
import logging
import math
import time
from typing import Any

import msgspec

from segue.core.errors import StoreError
from segue.routing.health import PROBE, Cooldown, Health
from segue.routing.limits import MINUTE, Permit, RateLimits
from segue.storage.redis import RedisConnection

log = logging.getLogger("segue")

_PATIENCE = 1.0
_REJOIN = 2.0
_PLACE = 60.0
"""Seconds for which a running request holds its place unless renewed, so that a dead process frees it."""
_NOW = "local t = redis.call('TIME'); local now = t[1] + t[2] / 1e6\n"
_TAKE = (
    _NOW
    + """
local recent, sizes, running = KEYS[1], KEYS[2], KEYS[3]
local id, tokens, rpm, tpm, most, minute, place = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]),
  tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
for _, old in ipairs(redis.call('ZRANGEBYSCORE', recent, 0, now - minute)) do
  redis.call('HINCRBY', sizes, 'all', 0 - (redis.call('HGET', sizes, old) or 0))
  redis.call('HDEL', sizes, old)
  redis.call('ZREM', recent, old)
end
local count, used = redis.call('ZCARD', recent), tonumber(redis.call('HGET', sizes, 'all') or 0)
if count > 0 and ((rpm > 0 and count >= rpm) or (tpm > 0 and used + tokens > tpm)) then
  return tostring(redis.call('ZRANGE', recent, 0, 0, 'WITHSCORES')[2] + minute - now)
end
if most > 0 then
  redis.call('ZREMRANGEBYSCORE', running, 0, now)
  if redis.call('ZCARD', running) >= most then return 'inf' end
  redis.call('ZADD', running, now + place, id)
end
if rpm > 0 or tpm > 0 then
  redis.call('ZADD', recent, now, id)
  redis.call('HSET', sizes, id, tokens)
  redis.call('HINCRBY', sizes, 'all', tokens)
end
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, 180) end
return '0'"""
)
_LEAVE = """
redis.call('ZREM', KEYS[3], ARGV[1])
local before = redis.call('HGET', KEYS[2], ARGV[1])
if before then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
  redis.call('HINCRBY', KEYS[2], 'all', ARGV[2] - before)
end"""
_RENEW = _NOW + "redis.call('ZADD', KEYS[3], 'XX', now + ARGV[2], ARGV[1]); redis.call('EXPIRE', KEYS[3], 180)"
_HEALTH = "segue:health"
_BENCH = _NOW + "redis.call('HSET', KEYS[1], ARGV[1], (now + ARGV[2]) .. ' ' .. ARGV[3])"
_BENCHES = (
    _NOW
    + """
local all, out = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local ends, bench = string.match(all[i + 1], '(%S+) (.*)')
  if now - ends > 600 then redis.call('HDEL', KEYS[1], all[i])
  else out[#out + 1] = {all[i], ends, tostring(ends - now), bench} end
end
return out"""
)


class RedisCoordinator:
    """Each method gives None while Redis is away."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._away_until: float | None = None
        self._seen: dict[str, bytes] = {}
        self._renewals: dict[str, asyncio.Task[None]] = {}

    async def command(self, *arguments: Any) -> Any:
        """Run a Redis command."""
        if self._away_until is not None:
            if time.monotonic() < self._away_until:
                return None
            self._away_until = time.monotonic() + _REJOIN  # Only this call looks whether it is back.
        try:
            answer = await self._redis.command(*arguments, seconds=_PATIENCE)
        except StoreError as problem:
            if self._away_until is None:
                log.warning("Redis is away, so limits and health are local until it is back. %s", problem)
            self._away_until = time.monotonic() + _REJOIN
            return None
        if self._away_until is not None:
            log.info("Redis is back.")
            self._away_until = None
        return answer

    async def _on_gate(self, script: str, scope: str, *arguments: Any) -> Any:
        keys = [f"segue:limits:{{{scope}}}:{name}" for name in ("recent", "sizes", "running")]
        return await self.command("EVAL", script, len(keys), *keys, *arguments)

    async def take(self, scope: str, caps: RateLimits, ticket: Permit) -> float | None:
        """As `Gate.take`, atomically for all processes."""
        limits = (caps.rpm or 0, caps.tpm or 0, caps.concurrency or 0)
        wait = await self._on_gate(_TAKE, scope, ticket.id, ticket.tokens, *limits, MINUTE, _PLACE)
        if wait == b"0" and caps.concurrency:
            self._renewals[ticket.id] = asyncio.create_task(self._renew(scope, ticket.id))
        return None if wait is None else float(wait)

    async def _renew(self, scope: str, id: str) -> None:
        while True:
            await asyncio.sleep(_PLACE / 3)
            await self._on_gate(_RENEW, scope, id, _PLACE)

    async def leave(self, scope: str, ticket: Permit, tokens: int) -> None:
        if renewal := self._renewals.pop(ticket.id, None):
            renewal.cancel()
        await self._on_gate(_LEAVE, scope, ticket.id, tokens)

    async def publish(
        self, closed: list[str], benched: tuple[str, Cooldown] | None, probes: list[str], now: float
    ) -> None:
        """Tell the other processes what an attempt has found: breakers that closed, a new bench, probes that ended."""
        if closed:
            await self.command("HDEL", _HEALTH, *closed)
        if benched:
            scope, bench = benched
            described = msgspec.json.encode([bench.hold, bench.cause, bench.opened])
            await self.command("EVAL", _BENCH, 1, _HEALTH, scope, bench.until - now, described)
        if probes:
            await self.command("DEL", *(f"segue:probe:{scope}" for scope in probes))

    async def probe(self, scope: str) -> bool:
        """Whether this process may send the single probe."""
        script = "return redis.call('SET', KEYS[1], 1, 'NX', 'EX', ARGV[1]) and 1 or 0"
        return bool(await self.command("EVAL", script, 1, f"segue:probe:{scope}", math.ceil(PROBE)) != 0)

    async def refresh(self, health: Health, now: float) -> None:
        """Take in what the other processes have found since the last time."""
        if (rows := await self.command("EVAL", _BENCHES, 1, _HEALTH)) is None:
            return
        before, self._seen = self._seen, {scope.decode(): ends for scope, ends, _, _ in rows}
        for scope in before.keys() - self._seen.keys():
            health.benches.pop(scope, None)
        for scope, ends, left, described in rows:
            if before.get(scope.decode()) != ends:
                health.impose(scope.decode(), Cooldown(now + float(left), *msgspec.json.decode(described)))
