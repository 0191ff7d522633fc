"""The time-frozen retriever, and the filter for a retriever of the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from llama_index.core.callbacks import CallbackManager
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
from llama_index.core.settings import Settings
from llama_index.core.utils import get_tokenizer

from backsearch import BackSearchClient, ConfigurationError, Cutoff
from backsearch.tools import AsOf, DateFilter, Passage, Retriever
from llama_index_backsearch._tools import one_k

_SHOWN_TO_THE_MODEL = ("crawl_date", "title", "url")
# Splitters repeat the shown metadata in every chunk; this leaves a 128-token chunk room for text.
_MAX_METADATA_TOKENS = 76


class _Retriever(BaseRetriever):
    def __init__(self, callback_manager: CallbackManager | None) -> None:
        super().__init__(callback_manager=callback_manager or Settings.callback_manager)


class BackSearchRetriever(_Retriever):
    """Nodes as they were at the cutoff.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from llama_index_backsearch import BackSearchRetriever

        retriever = BackSearchRetriever(client=BackSearchClient(archive=sample_archive()), passages=2)
        with as_of("2026-01-15"):
            print(retriever.retrieve("rate decision")[0].metadata)
        ```

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        k: How many hits to ask for. Default: 5.
        similarity_top_k: LlamaIndex's name for `k`.
        allowed_domains: The only sites to search, subdomains included.
        blocked_domains: Sites to leave out.
        full_text: Return each hit's whole page instead of its snippet.
        passages: Return up to this many passages of each hit's page, those that best match the query.
        max_age_days: Find only documents this recent at the cutoff.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
        callback_manager: Default: the one in `Settings`.
    """

    def __init__(
        self,
        *,
        client: BackSearchClient | None = None,
        as_of: AsOf = None,
        k: int | None = None,
        similarity_top_k: int | None = None,
        allowed_domains: Sequence[str] | None = None,
        blocked_domains: Sequence[str] | None = None,
        full_text: bool = False,
        passages: int | None = None,
        max_age_days: float | None = None,
        half_life_days: float | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager)
        k = one_k(k, similarity_top_k)
        self._core = Retriever(
            client=client,
            as_of=as_of,
            k=Retriever.k if k is None else k,
            allowed_domains=allowed_domains,
            blocked_domains=blocked_domains,
            full_text=full_text,
            passages=passages,
            max_age_days=max_age_days,
            half_life_days=half_life_days,
        )

    @property
    def client(self) -> BackSearchClient:
        """The client that the retriever calls."""
        assert self._core.client is not None
        return self._core.client

    @property
    def similarity_top_k(self) -> int:
        """How many hits to ask for."""
        return self._core.k

    @similarity_top_k.setter
    def similarity_top_k(self, k: int) -> None:
        self._core = replace(self._core, k=k)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, self._core.retrieve(query_bundle.query_str)))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, await self._core.aretrieve(query_bundle.query_str)))


def _node(passage: Passage) -> NodeWithScore:
    shown, tokens = set(), 0
    for key in _SHOWN_TO_THE_MODEL:
        size = len(get_tokenizer()(f"{key}: {passage.metadata[key]}\n"))
        if tokens + size <= _MAX_METADATA_TOKENS:
            shown.add(key)
            tokens += size
    node = TextNode(
        id_=passage.id,
        text=passage.text,
        metadata=passage.metadata,
        excluded_llm_metadata_keys=[key for key in passage.metadata if key not in shown],
        excluded_embed_metadata_keys=[key for key in passage.metadata if key not in shown & {"title"}],
    )
    return NodeWithScore(node=node, score=passage.score)


class AsOfFilterRetriever(_Retriever):
    """Your own retriever behind the cutoff: later and undated nodes are dropped.

    Example:
        ```python
        from llama_index.core import SummaryIndex
        from llama_index.core.schema import TextNode

        from backsearch import as_of
        from llama_index_backsearch import AsOfFilterRetriever

        dated = {"Held.": "2026-01-10", "Cut.": "2026-03-10"}
        index = SummaryIndex([TextNode(text=text, metadata={"date": day}) for text, day in dated.items()])
        retriever = AsOfFilterRetriever(retriever=index.as_retriever(), date_key="date")
        with as_of("2026-01-15"):
            print(retriever.retrieve("rates"))  # only "Held."
        ```

    Args:
        retriever: A retriever, or a function of the cutoff that returns one, so that the store filters first.
        date_key: The metadata key that says when a node's document became known.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        tz: The time zone of dates that have no offset.
        version_key: The metadata key that a document's revisions share, such as `"url"`. Only the latest
            retrieved revision by the cutoff is kept, with all of its chunks.
        max_age_days: Keep only nodes this recent at the cutoff.
        half_life_days: Move recent nodes up: a node's weight is halved for each such period of age.
        callback_manager: Default: the one in `Settings`.
    """

    def __init__(
        self,
        *,
        retriever: BaseRetriever | Callable[[Cutoff], BaseRetriever],
        date_key: str = DateFilter.date_key,
        as_of: AsOf = None,
        tz: str | tzinfo | None = DateFilter.tz,
        version_key: str | None = None,
        max_age_days: float | None = None,
        half_life_days: float | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager)
        if not (isinstance(retriever, BaseRetriever) or callable(retriever)):
            raise ConfigurationError(
                "retriever must be a retriever, such as index.as_retriever(), or a function."
            )
        self._retriever = retriever
        self._dates = DateFilter(
            as_of=as_of,
            date_key=date_key,
            tz=tz,
            version_key=version_key,
            max_age_days=max_age_days,
            half_life_days=half_life_days,
        )

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._dates.pinned(query=query_bundle.query_str) as cutoff:
            found = self._inner(cutoff).retrieve(query_bundle)
            return self._dates.keep(found, _read_node, cutoff, query_bundle.query_str)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._dates.pinned(query=query_bundle.query_str) as cutoff:
            found = await self._inner(cutoff).aretrieve(query_bundle)
            return self._dates.keep(found, _read_node, cutoff, query_bundle.query_str)

    def _inner(self, cutoff: Cutoff) -> BaseRetriever:
        return self._retriever if isinstance(self._retriever, BaseRetriever) else self._retriever(cutoff)


def _read_node(found: NodeWithScore) -> tuple[str, dict[str, Any]]:
    return found.node.get_content(), found.node.metadata
