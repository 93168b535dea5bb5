"""What rankq reads from the environment."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RANKQ_")

    redis_url: str = Field("redis://localhost:6379/0", validation_alias="REDIS_URL", repr=False)
    prefix: str = "rankq"
