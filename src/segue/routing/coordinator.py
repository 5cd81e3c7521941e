"""Limits and health that hold across processes, in Redis. While Redis is away, each process goes by its own."""

import asyncio
import logging
import math
import time
from typing import TYPE_CHECKING, Any

import msgspec

from segue.core.errors import StoreError
from segue.routing.health import PROBE_SECONDS, Cooldown, Health, ScopedCooldown
from segue.routing.limits import MINUTE, Permit, RateLimits

if TYPE_CHECKING:
    from segue.storage.connections.redis import RedisConnection

log = logging.getLogger("segue")

_COMMAND_TIMEOUT = 1.0
_RECONNECT_INTERVAL = 2.0
_PERMIT_LIFETIME = 60.0
"""Seconds for which a running request holds its permit unless it is renewed, so that a dead process frees it."""
_HEALTH_KEY = "segue:health"

# The scripts go by the clock of Redis, since those of the processes may differ. A scope's limits take three keys:
# `recent` has the last minute's permits by time, `sizes` their tokens and the sum of those, and `running` the permits
# that are in use, by expiry.
_PRELUDE = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local key_lifetime = 180 -- Seconds after which the keys of a scope that nobody uses are deleted.
local cooldown_retention = 600 -- Seconds for which an ended cooldown is kept, so that its breaker stays half open.
"""
_TAKE_PERMIT = (
    _PRELUDE
    + """
local recent, sizes, running = KEYS[1], KEYS[2], KEYS[3]
local id, tokens = ARGV[1], tonumber(ARGV[2])
local rpm, tpm, concurrency = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local minute, lifetime = tonumber(ARGV[6]), tonumber(ARGV[7])
for _, old in ipairs(redis.call('ZRANGEBYSCORE', recent, 0, now - minute)) do
  redis.call('HINCRBY', sizes, 'all', 0 - (redis.call('HGET', sizes, old) or 0))
  redis.call('HDEL', sizes, old)
  redis.call('ZREM', recent, old)
end
local count, used = redis.call('ZCARD', recent), tonumber(redis.call('HGET', sizes, 'all') or 0)
if count > 0 and ((rpm > 0 and count >= rpm) or (tpm > 0 and used + tokens > tpm)) then
  return tostring(redis.call('ZRANGE', recent, 0, 0, 'WITHSCORES')[2] + minute - now)
end
if concurrency > 0 then
  redis.call('ZREMRANGEBYSCORE', running, 0, now)
  if redis.call('ZCARD', running) >= concurrency then return 'inf' end
  redis.call('ZADD', running, now + lifetime, id)
end
if rpm > 0 or tpm > 0 then
  redis.call('ZADD', recent, now, id)
  redis.call('HSET', sizes, id, tokens)
  redis.call('HINCRBY', sizes, 'all', tokens)
end
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, key_lifetime) end
return '0'"""
)
_RELEASE_PERMIT = """
redis.call('ZREM', KEYS[3], ARGV[1])
local before = redis.call('HGET', KEYS[2], ARGV[1])
if before then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
  redis.call('HINCRBY', KEYS[2], 'all', ARGV[2] - before)
end"""
_RENEW_PERMIT = (
    _PRELUDE + "redis.call('ZADD', KEYS[3], 'XX', now + ARGV[2], ARGV[1]); redis.call('EXPIRE', KEYS[3], key_lifetime)"
)
_WRITE_COOLDOWN = _PRELUDE + "redis.call('HSET', KEYS[1], ARGV[1], (now + ARGV[2]) .. ' ' .. ARGV[3])"
_READ_COOLDOWNS = (
    _PRELUDE
    + """
local all, out = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local ends, cooldown = string.match(all[i + 1], '(%S+) (.*)')
  if now - ends > cooldown_retention then redis.call('HDEL', KEYS[1], all[i])
  else out[#out + 1] = {all[i], ends, tostring(ends - now), cooldown} end
end
return out"""
)
_CLAIM_PROBE = "return redis.call('SET', KEYS[1], 1, 'NX', 'EX', ARGV[1]) and 1 or 0"


class RedisCoordinator:
    """Shares rate limits and circuit breakers among all processes that use one Redis."""

    def __init__(self, redis: "RedisConnection") -> None:
        self._redis = redis
        self._away_until: float | None = None
        self._seen_cooldowns: dict[str, bytes] = {}
        """When each cooldown that Redis last showed ends, by its scope."""
        self._renewals: dict[str, asyncio.Task[None]] = {}

    async def is_reachable(self) -> bool:
        """Tell whether Redis answers."""
        return bool(await self._run("PING"))

    async def take_permit(self, scope: str, limits: RateLimits, permit: Permit) -> float | None:
        """Act as `RateLimiter.take`, atomically for all processes. Return None while Redis is away."""
        numbers = (limits.rpm or 0, limits.tpm or 0, limits.concurrency or 0, MINUTE, _PERMIT_LIFETIME)
        wait = await self._run_on_limits(_TAKE_PERMIT, scope, permit.id, permit.tokens, *numbers)
        if wait == b"0" and limits.concurrency:
            self._renewals[permit.id] = asyncio.create_task(self._keep_renewing(scope, permit.id))
        return None if wait is None else float(wait)

    async def release_permit(self, scope: str, permit: Permit, tokens: int) -> None:
        """Act as `RateLimiter.release`, for all processes."""
        if renewal := self._renewals.pop(permit.id, None):
            renewal.cancel()
        await self._run_on_limits(_RELEASE_PERMIT, scope, permit.id, tokens)

    async def claim_probe(self, scope: str) -> bool:
        """Tell whether this process may send the one probe of a half-open breaker. While Redis is away, it may."""
        claimed = await self._run("EVAL", _CLAIM_PROBE, 1, _probe_key(scope), math.ceil(PROBE_SECONDS))
        return claimed is None or bool(claimed)

    async def publish_health(
        self, closed: list[str], started: ScopedCooldown | None, ended_probes: list[str], now: float
    ) -> None:
        """Tell the other processes what an attempt has found: closed breakers, a new cooldown, and ended probes."""
        if closed:
            await self._run("HDEL", _HEALTH_KEY, *closed)
        if started:
            scope, cooldown = started
            description = msgspec.json.encode([cooldown.severity, cooldown.cause, cooldown.times_opened])
            await self._run("EVAL", _WRITE_COOLDOWN, 1, _HEALTH_KEY, scope, cooldown.until - now, description)
        if ended_probes:
            await self._run("DEL", *map(_probe_key, ended_probes))

    async def refresh_health(self, health: Health, now: float) -> None:
        """Take in what the other processes have found since the last time."""
        rows = await self._run("EVAL", _READ_COOLDOWNS, 1, _HEALTH_KEY)
        if rows is None:
            return
        seen_before = self._seen_cooldowns
        self._seen_cooldowns = {scope.decode(): ends for scope, ends, _, _ in rows}
        for scope in seen_before.keys() - self._seen_cooldowns.keys():
            health.cooldowns.pop(scope, None)
        for scope, ends, seconds_left, description in rows:
            if seen_before.get(scope.decode()) != ends:
                cooldown = Cooldown(now + float(seconds_left), *msgspec.json.decode(description))
                health.start_cooldown(scope.decode(), cooldown)

    async def _keep_renewing(self, scope: str, permit_id: str) -> None:
        while True:
            await asyncio.sleep(_PERMIT_LIFETIME / 3)
            await self._run_on_limits(_RENEW_PERMIT, scope, permit_id, _PERMIT_LIFETIME)

    async def _run_on_limits(self, script: str, scope: str, *arguments: object) -> Any:
        keys = [f"segue:limits:{{{scope}}}:{name}" for name in ("recent", "sizes", "running")]
        return await self._run("EVAL", script, len(keys), *keys, *arguments)

    async def _run(self, *command: object) -> Any:
        """Run a Redis command, or return None while Redis is away."""
        if self._away_until is not None:
            if time.monotonic() < self._away_until:
                return None
            self._away_until = time.monotonic() + _RECONNECT_INTERVAL  # Only this call looks whether it is back.
        try:
            answer = await self._redis.command(*command, seconds=_COMMAND_TIMEOUT)
        except StoreError as problem:
            if self._away_until is None:
                log.warning("Redis is away, so limits and health are local until it is back. %s", problem)
            self._away_until = time.monotonic() + _RECONNECT_INTERVAL
            return None
        if self._away_until is not None:
            log.info("Redis is back.")
            self._away_until = None
        return answer


def _probe_key(scope: str) -> str:
    return f"segue:probe:{scope}"
