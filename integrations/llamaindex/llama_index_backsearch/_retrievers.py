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
from llama_index_backsearch._options import one_k

_SHOWN_TO_THE_MODEL = ("crawl_date", "title", "url")
# Splitters repeat the shown metadata in every chunk; this leaves a 128-token chunk room for text.
_MAX_METADATA_TOKENS = 76


class _Retriever(BaseRetriever):
    def __init__(self, callback_manager: CallbackManager | None) -> None:
        super().__init__(callback_manager=callback_manager or Settings.callback_manager)


class BackSearchRetriever(_Retriever):
    """Nodes from the archive as it was at the cutoff: snippets, or whole pages with `full_text=True`."""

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
        )

    @property
    def client(self) -> BackSearchClient:
        """The client that the retriever calls."""
        assert self._core.client is not None
        return self._core.client

    @property
    def similarity_top_k(self) -> int:
        """How many nodes to return."""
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

    `retriever` may be a function of the cutoff that gives one, so that the store can filter first. `tz` is
    the zone of dates that have no offset.
    """

    def __init__(
        self,
        *,
        retriever: BaseRetriever | Callable[[Cutoff], BaseRetriever],
        date_key: str = DateFilter.date_key,
        as_of: AsOf = None,
        tz: str | tzinfo = DateFilter.tz,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager)
        if not (isinstance(retriever, BaseRetriever) or callable(retriever)):
            raise ConfigurationError(
                "retriever must be a retriever, such as index.as_retriever(), or a function."
            )
        self._retriever = retriever
        self._dates = DateFilter(as_of=as_of, date_key=date_key, tz=tz)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._dates.pinned() as cutoff:
            found = self._inner(cutoff).retrieve(query_bundle)
            return self._dates.keep(found, _read_node, cutoff, query_bundle.query_str)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._dates.pinned() as cutoff:
            found = await self._inner(cutoff).aretrieve(query_bundle)
            return self._dates.keep(found, _read_node, cutoff, query_bundle.query_str)

    def _inner(self, cutoff: Cutoff) -> BaseRetriever:
        return self._retriever if isinstance(self._retriever, BaseRetriever) else self._retriever(cutoff)


def _read_node(found: NodeWithScore) -> tuple[str, dict[str, Any]]:
    return found.node.get_content(), found.node.metadata
