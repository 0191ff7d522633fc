"""Programs in the shape of LangChain's and LangGraph's tutorials. Each takes a model and our client."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain.tools import ToolRuntime, tool
from langchain_classic.retrievers import EnsembleRetriever, MultiQueryRetriever
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

from langchain_backsearch import AsOfFilterRetriever, AsOfMiddleware, BackSearchRetriever, BackSearchTool
from tests.support.service import EARLY_PAGE, LATE_PAGE

QUESTION = "What did the bank decide?"
PROMPT = ChatPromptTemplate.from_template("Answer from these sources.\n{context}\nQuestion: {question}")


def _ask(agent, config=None):
    return agent.invoke({"messages": [("user", QUESTION)]}, config)["messages"][-1].text


def _format_docs(documents):
    return "\n\n".join(f"[{at}] Source: {each.page_content}" for at, each in enumerate(documents, 1))


def _rag_chain(model, retriever):
    return (
        {"context": retriever | _format_docs, "question": RunnablePassthrough()}
        | PROMPT
        | model
        | StrOutputParser()
    )


def search_agent(model, client):
    return _ask(create_agent(model, [BackSearchTool(client=client)]))


def rag_chain(model, client):
    return _rag_chain(model, BackSearchRetriever(client=client)).invoke(QUESTION)


def rag_agent_with_numbered_sources(model, client):
    retriever = BackSearchRetriever(client=client)

    @tool(response_format="content_and_artifact")
    def retrieve(query: str):
        """Find sources."""
        documents = retriever.invoke(query)
        return _format_docs(documents), documents

    return _ask(create_agent(model, [retrieve], middleware=[AsOfMiddleware(allowed_tools=[])]))


def retriever_tool(model, client):
    return _ask(
        create_agent(model, [create_retriever_tool(BackSearchRetriever(client=client), "news", "News.")])
    )


def two_step_rag_over_served_pages(model, client):
    pages = [Document(client.fetch(hit.url).text) for hit in client.search(QUESTION).hits]
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_documents(RecursiveCharacterTextSplitter(chunk_size=20, chunk_overlap=5).split_documents(pages))

    @dynamic_prompt
    def with_context(request):
        return _format_docs(store.similarity_search(request.state["messages"][-1].text, k=10))

    return _ask(create_agent(model, middleware=[with_context]))


def two_step_rag_over_a_dated_store(model, client):
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_documents(
        [Document(each["text"], metadata={"date": each["crawl_date"]}) for each in (EARLY_PAGE, LATE_PAGE)]
    )
    retriever = AsOfFilterRetriever(retriever=store, date_key="date")

    @dynamic_prompt
    def with_context(request):
        return _format_docs(retriever.invoke(request.state["messages"][-1].text))

    return _ask(create_agent(model, middleware=[with_context]))


def sub_agent_as_a_tool(model, client):
    researcher = create_agent(
        model,
        [BackSearchTool(client=client)],
        system_prompt="You look things up, and report in 3 lines.",
        middleware=[AsOfMiddleware()],
    )

    @tool
    def research(request: str):
        """Ask the researcher."""
        return researcher.invoke({"messages": [{"role": "user", "content": request}]})["messages"][-1].text

    supervisor = create_agent(model, [research], checkpointer=InMemorySaver())
    return _ask(supervisor, {"configurable": {"thread_id": "one"}})


def sub_agent_that_updates_the_state(model, client):
    researcher = create_agent(model, [BackSearchTool(client=client)])

    @tool
    def research(request: str, runtime: ToolRuntime):
        """Ask the researcher."""
        first = next(each for each in runtime.state["messages"] if each.type == "human")
        report = researcher.invoke({"messages": [f"{first.text} {request}"]})["messages"][-1].text
        return Command(update={"messages": [ToolMessage(report, tool_call_id=runtime.tool_call_id)]})

    return _ask(create_agent(model, [research]))


def chain_as_a_tool(model, client):
    chain = _rag_chain(model, BackSearchRetriever(client=client))
    return _ask(create_agent(model, [chain.as_tool(name="expert", description="Ask the expert.")]))


def typed_chain_as_a_tool(model, client):
    class Grade(BaseModel):
        is_relevant: bool

    find = operator.itemgetter("question") | BackSearchRetriever(client=client) | _format_docs
    chain = RunnablePassthrough.assign(context=find) | PROMPT | model.with_structured_output(Grade) | str
    return _ask(
        create_agent(model, [chain.as_tool(name="grade", description="Grade.", arg_types={"question": str})])
    )


def custom_retriever(model, client):
    class Headlines(BaseRetriever):
        inner: BaseRetriever
        k: int = 3

        def _get_relevant_documents(self, query, *, run_manager):
            found = self.inner.invoke(query)[: self.k]
            return [Document(f"Headline {at}: {each.page_content}") for at, each in enumerate(found)]

    return _rag_chain(model, Headlines(inner=BackSearchRetriever(client=client))).invoke(QUESTION)


def several_queries_and_retrievers(model, client):
    both = EnsembleRetriever(retrievers=[BackSearchRetriever(client=client, k=k) for k in (1, 2)])
    return _rag_chain(model, MultiQueryRetriever.from_llm(both, model)).invoke(QUESTION)


def graph_with_a_tool_node(model, client):
    tools = [BackSearchTool(client=client)]
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
    graph.add_node("model", lambda state: {"messages": [model.bind_tools(tools).invoke(state["messages"])]})
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return _ask(graph.compile())


def hand_off_between_agents(model, client):
    @tool
    def transfer(reason: str, runtime: ToolRuntime):
        """Hand over to the researcher."""
        return Command(
            goto="researcher", graph=Command.PARENT, update={"messages": runtime.state["messages"][:1]}
        )

    graph = StateGraph(MessagesState).add_node("desk", create_agent(model, [transfer]))
    graph.add_node("researcher", create_agent(model, [BackSearchTool(client=client)])).add_edge(START, "desk")
    return _ask(graph.compile())


def map_reduce_graph_as_a_tool(model, client):
    class State(TypedDict):
        topic: str
        notes: Annotated[list, operator.add]

    retriever = BackSearchRetriever(client=client)

    def summarize(text):
        return {"notes": [model.invoke(f"Sum up: {text}").text]}

    def fan_out(state):
        return [Send("summarize", each.page_content) for each in retriever.invoke(state["topic"])]

    graph = StateGraph(State).add_node(summarize).add_conditional_edges(START, fan_out, ["summarize"])
    graph = graph.add_edge("summarize", END).compile()

    @tool
    def digest(topic: str):
        """Sum up the news."""
        return "\n".join(graph.invoke({"topic": topic})["notes"])

    return _ask(create_agent(model, [digest]))


async def streamed_events(model, client):
    @tool
    async def news(query: str):
        """Search."""
        return "\n".join(f"- {hit.title}: {hit.snippet}" for hit in (await client.asearch(query)).hits)

    events = create_agent(model, [news]).astream_events({"messages": [QUESTION]})
    return "".join(
        [each["data"]["chunk"].text async for each in events if each["event"] == "on_chat_model_stream"]
    )
