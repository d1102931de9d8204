"""What the operator's log leaves out."""

import asyncio
import logging
import select
import socket
import ssl

import pytest
import uvloop

from abreast.app.certificates import issue
from abreast.app.logs import is_worth_logging
from abreast.app.side_loop import SideLoop


async def cancel_as_the_handshake_ends(folder):
    certificate, tls = issue(["127.0.0.1"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (folder / "tls.pem").write_bytes(certificate.certificate + certificate.key)
    tls.load_cert_chain(folder / "tls.pem")
    trust = ssl.create_default_context(cadata=certificate.authority.decode())

    async def listen():
        return await asyncio.get_running_loop().create_server(asyncio.Protocol, "127.0.0.1", 0, ssl=tls)

    async with SideLoop() as side:
        server = await side.enter(await side.run(listen()))
        connection = socket.create_connection(server.sockets[0].getsockname())
        connecting = asyncio.create_task(
            asyncio.open_connection(sock=connection, ssl=trust, server_hostname="127.0.0.1")
        )
        for _ in range(2):  # the second turn of the loop sends the client's hello
            await asyncio.sleep(0)
        select.select([connection], [], [], 30)
        connecting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await connecting


def test_a_request_that_is_cancelled_as_its_handshake_ends_is_no_error(tmp_path, caplog):
    uvloop.run(cancel_as_the_handshake_ends(tmp_path))
    assert [is_worth_logging(each) for each in caplog.records if "uvloop" in each.getMessage()] == [False]


def test_other_errors_of_the_event_loop_are_logged(caplog):
    logging.getLogger("asyncio").error("Fatal error on SSL protocol", exc_info=RuntimeError("out of memory"))
    assert [is_worth_logging(each) for each in caplog.records] == [True]
