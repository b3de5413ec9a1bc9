//! The requests that are made, and the versions of each whose meaning is the one relied on.

use kafka_protocol::messages::{self as api, ApiKey};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

pub(crate) trait Call: Encodable + HeaderVersion {
    const KEY: ApiKey;
    /// The first that a broker takes is used, so that most hear what the tests have tried.
    const SPOKEN: &'static [i16];
    type Response: Decodable + HeaderVersion;
}

macro_rules! spoken {
    ($($key:ident($request:ident) -> $response:ident: $versions:expr,)+) => {$(
        impl Call for api::$request {
            const KEY: ApiKey = ApiKey::$key;
            const SPOKEN: &'static [i16] = &$versions;
            type Response = api::$response;
        }
    )+};
}

spoken! {
    ApiVersions(ApiVersionsRequest) -> ApiVersionsResponse: [0],
    SaslHandshake(SaslHandshakeRequest) -> SaslHandshakeResponse: [1],
    SaslAuthenticate(SaslAuthenticateRequest) -> SaslAuthenticateResponse: [1, 2],
    // From 10 on it tells each topic's id.
    Metadata(MetadataRequest) -> MetadataResponse: [10, 11, 12, 9, 8, 7],
    // 12 checks the last record's epoch, and 13 names a topic by its id.
    Fetch(FetchRequest) -> FetchResponse: [13, 12, 11],
    ListOffsets(ListOffsetsRequest) -> ListOffsetsResponse: [4, 5, 6, 7],
    OffsetFetch(OffsetFetchRequest) -> OffsetFetchResponse: [7, 6, 5],
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse: [3, 4],
    FindCoordinator(FindCoordinatorRequest) -> FindCoordinatorResponse: [2, 3],
    // Later versions of these belong to the transaction protocol of KIP-890. Produce 7 does not
    // say which record of a batch was refused.
    Produce(ProduceRequest) -> ProduceResponse: [8, 9, 10, 11, 7],
    InitProducerId(InitProducerIdRequest) -> InitProducerIdResponse: [1, 2, 3, 4],
    AddPartitionsToTxn(AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse: [1, 2, 3],
    AddOffsetsToTxn(AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse: [1, 2, 3],
    EndTxn(EndTxnRequest) -> EndTxnResponse: [1, 2, 3],
    // The first to carry the member's generation, without which nothing is fenced.
    TxnOffsetCommit(TxnOffsetCommitRequest) -> TxnOffsetCommitResponse: [3],
    // From 5 on it tells what a topic would get by default.
    CreateTopics(CreateTopicsRequest) -> CreateTopicsResponse: [5, 6, 7, 4],
    DeleteTopics(DeleteTopicsRequest) -> DeleteTopicsResponse: [3, 4, 5],
    DeleteGroups(DeleteGroupsRequest) -> DeleteGroupsResponse: [1, 2],
    DeleteRecords(DeleteRecordsRequest) -> DeleteRecordsResponse: [1, 2],
    DescribeConfigs(DescribeConfigsRequest) -> DescribeConfigsResponse: [2, 3, 4],
    IncrementalAlterConfigs(IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse: [0, 1],
}
