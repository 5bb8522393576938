// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// An identity registry for tests, with the part of ERC-8004 and ERC-721 that names agents and their files.
contract Registry {
    address[] private owners;
    mapping(uint256 => string) private uris;

    error ERC721NonexistentToken(uint256 tokenId);

    event Transfer(address indexed from, address indexed to, uint256 indexed tokenId);
    event Registered(uint256 indexed agentId, string agentURI, address indexed owner);
    event URIUpdated(uint256 indexed agentId, string newURI, address indexed updatedBy);

    function register() external returns (uint256) {
        return register("");
    }

    function register(string memory agentURI) public returns (uint256 agentId) {
        agentId = owners.length;
        owners.push(msg.sender);
        uris[agentId] = agentURI;
        emit Transfer(address(0), msg.sender, agentId);
        emit Registered(agentId, agentURI, msg.sender);
    }

    function setAgentURI(uint256 agentId, string calldata newURI) external {
        require(msg.sender == ownerOf(agentId), "only its owner may change it");
        uris[agentId] = newURI;
        emit URIUpdated(agentId, newURI, msg.sender);
    }

    function ownerOf(uint256 agentId) public view returns (address) {
        if (agentId >= owners.length) revert ERC721NonexistentToken(agentId);
        return owners[agentId];
    }

    function tokenURI(uint256 agentId) external view returns (string memory) {
        ownerOf(agentId);
        return uris[agentId];
    }

    function totalSupply() external view returns (uint256) {
        return owners.length;
    }
}
