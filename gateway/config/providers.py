"""`providers` in `isthmus.yaml`: the places where models are served."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from isthmus.gateway.config.values import AnyCase, Conflict, Count, HeaderName, Name, Names, Section, Url, Variable

Api = Literal["anthropic", "openai", "bedrock", "vertex", "foundry"]


class Provider(Section):
    api: Annotated[Api, AnyCase] = Field(description="What it speaks. The last three serve Claude on a cloud.")
    base_url: Url | None = Field(
        default=None, description="Where it is, as its SDK takes it: with `/v1` for `openai`. Default: the vendor's."
    )
    api_key_env: Variable | None = Field(
        default=None,
        description="The variable that holds its key or token. Default: the vendor's usual credentials, "
        "except that an `anthropic` or `openai` provider with a `base_url` is sent none.",
    )
    headers_env: dict[HeaderName, Variable] = Field(
        default={}, description="Headers for every request, each with the variable that holds its value."
    )
    models: Names = Field(
        default=(), description="The models that it serves, as names or globs, for calls that name no provider."
    )
    region: Name | None = Field(
        default=None, description="For `bedrock` and `vertex`. Default: `AWS_REGION` or `CLOUD_ML_REGION`."
    )
    project: Name | None = Field(
        default=None, description="For `vertex`: the project's id. Default: `ANTHROPIC_VERTEX_PROJECT_ID`."
    )
    max_tokens: Count = Field(
        default=16_384, description="The output limit that the model endpoint adds to a call that has none."
    )

    @model_validator(mode="after")
    def _keys_fit_the_api(self) -> Self:
        if self.region and self.api not in ("bedrock", "vertex"):
            raise Conflict("region", 'is only for the APIs "bedrock" and "vertex".')
        if self.project and self.api != "vertex":
            raise Conflict("project", 'is only for the API "vertex".')
        return self


BUILT_IN = {"anthropic": Provider(api="anthropic"), "openai": Provider(api="openai")}
